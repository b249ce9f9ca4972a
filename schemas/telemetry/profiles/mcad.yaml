about: Capacity as the MCAD dispatcher sees it
narrow: none
queries:
  mcad_capacity:
    expr: '{__name__=~"mcad_(allocatable_)?capacity_(cpu|memory|gpu)"}'
    why: gives the room for further jobs
  mcad_requested:
    expr: '{__name__=~"mcad_requested_(cpu|memory|gpu)"}'
    optional: true
    why: gives what dispatched jobs request; older versions lack it
