# What `gpulake deploy` makes, for those who keep their deployments in a prefect.yaml. From the folder of gpulake.yaml:
#   prefect --no-prompt deploy --all --prefect-file PATH/TO/prefect.yaml
# For a benchmark with `pool: P`, add a `benchmark` entry named "{{ gpulake.name }}-P" on that pool, with
# gpulake.env as its variables and that benchmark in its parameters.
build:
  - gpulake.flows.deployed.store_configuration: {id: gpulake, config: gpulake.yaml}
pull: []  # gpulake is installed where the flows run.

definitions:
  common: &common
    name: "{{ gpulake.name }}"
    tags: ["gpulake:{{ gpulake.name }}"]
    work_pool:
      name: gpulake
      job_variables:
        env: "{{ gpulake.env }}"
        # On a Kubernetes pool, also: image, namespace, service_account_name

deployments:
  - <<: *common
    entrypoint: gpulake.flows.deployed.nightly
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    schedules:
      - {cron: "{{ gpulake.cron }}", timezone: "{{ gpulake.timezone }}"}
  - <<: *common
    entrypoint: gpulake.flows.deployed.benchmark
    work_pool: {name: gpulake, job_variables: {env: "{{ gpulake.benchmark_env }}"}}
  - {<<: *common, entrypoint: gpulake.flows.deployed.collect}
  - {<<: *common, entrypoint: gpulake.flows.deployed.record}
  - {<<: *common, entrypoint: gpulake.flows.deployed.advise}
  - {<<: *common, entrypoint: gpulake.flows.deployed.compare}
  - {<<: *common, entrypoint: gpulake.flows.deployed.report}
  - {<<: *common, entrypoint: gpulake.flows.deployed.maintain}
