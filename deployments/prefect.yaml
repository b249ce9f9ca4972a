# What `gpulake deploy` makes, for those who keep their deployments in a prefect.yaml. From the folder of gpulake.yaml:
#   prefect --no-prompt deploy --all --prefect-file PATH/TO/prefect.yaml
# For a benchmark with `pool: P`, add a `benchmark` entry named "{{ gpulake.name }}-P" on that pool, with
# gpulake.env as its variables and that benchmark in its parameters.
build:
  - gpulake.flows.deployed.store_configuration: {id: gpulake, config: gpulake.yaml}
pull: []  # gpulake is installed where the flows run.

definitions:
  tag: &tag "gpulake:{{ gpulake.name }}"
  common: &common
    name: "{{ gpulake.name }}"
    work_pool: &pool
      name: gpulake
      job_variables:
        env: "{{ gpulake.env }}"
        # On a Kubernetes pool, also: image, namespace, service_account_name

deployments:
  - <<: *common
    entrypoint: gpulake.flows.deployed.nightly
    tags: [nightly, *tag]
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    schedules:
      - {cron: "{{ gpulake.cron }}", timezone: "{{ gpulake.timezone }}"}
  - <<: *common
    entrypoint: gpulake.flows.deployed.benchmark
    tags: [benchmark, *tag]
    work_pool: {<<: *pool, job_variables: {env: "{{ gpulake.benchmark_env }}"}}
  - {<<: *common, entrypoint: gpulake.flows.deployed.collect, tags: [collect, *tag]}
  - {<<: *common, entrypoint: gpulake.flows.deployed.record, tags: [record, *tag]}
  - {<<: *common, entrypoint: gpulake.flows.deployed.advise, tags: [advise, *tag]}
  - {<<: *common, entrypoint: gpulake.flows.deployed.compare, tags: [compare, *tag]}
  - {<<: *common, entrypoint: gpulake.flows.deployed.report, tags: [report, *tag]}
  - {<<: *common, entrypoint: gpulake.flows.deployed.maintain, tags: [maintain, *tag]}
