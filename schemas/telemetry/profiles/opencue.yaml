about: Cores, limits and frames of an OpenCue render farm
narrow: none
queries:
  cue_cores:
    expr: '{__name__=~"cue_(procs_(usable_|used_)?total|cores_(total|idle|memory_stranded))"}'
    why: gives the farm's cores, from the connector or from Cuebot
  cue_limits:
    expr: '{__name__=~"cue_limits(_capacity)?"}'
    optional: true
    why: shows how full each limit is
  cue_frames:
    expr: '{__name__=~"cue_(frames|frames_limit|remain)"}'
    optional: true
    why: shows the work that waits, by show
  cue_hosts:
    expr: '{__name__=~"cue_hosts_(hardware|lock)_total"}'
    optional: true
    why: shows hosts that are down or locked
