# Deploys the batch flow to a work pool. Its workers need Quantmill installed, and the job files.
#   prefect work-pool create quantmill --type process
#   prefect deploy --name nightly --param 'jobs=["/srv/jobs"]' --param 'reports="/srv/reports"'
#   prefect worker start --pool quantmill
name: quantmill
pull: []

deployments:
  - name: nightly
    entrypoint: quantmill.flows.batch_flow
    description: Requantizes every job, and publishes the models that meet their budgets.
    # Give absolute paths: a worker runs each flow in a folder that it then deletes.
    parameters:
      jobs: [/srv/jobs]
      reports: /srv/reports
    schedules:
      - cron: "0 2 * * *"
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: quantmill
      job_variables:
        env:
          DO_NOT_TRACK: "1" # a worker imports Prefect before Quantmill can set this
