benchmarks:
  tiny:
    command: [python, train.py, "{{ output_dir }}", --cause, "{{ cause }}"]
    params: {cause: none}
