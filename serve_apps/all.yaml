# All four studies, side by side.
#   export PLICA_TOKEN=$(openssl rand -hex 32)    before Ray starts: the apps refuse to run without
#   serve deploy serve_apps/all.yaml
# Set each `bundle` to a sweep's winner. docs/serving.md lists the other `args`.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000
logging_config:
  enable_access_log: false
applications:
  - name: paralysis
    route_prefix: /paralysis
    import_path: plica.serving.app:build
    args:
      bundle: runs/paralysis/winner
      min_replicas: 1
      max_replicas: 4
      max_upload_mb: 500
      max_batch: 4
      target_requests: 3
      max_queue: 8
      timeout_s: 120
  - name: sulcus
    route_prefix: /sulcus
    import_path: plica.serving.app:build
    args:
      bundle: runs/sulcus/winner
      min_replicas: 1
      max_replicas: 4
      max_upload_mb: 200
      timeout_s: 300  # for the timeline of a whole video
  - name: carcinoma
    route_prefix: /carcinoma
    import_path: plica.serving.app:build
    args:
      bundle: runs/carcinoma/winner
      min_replicas: 1
      max_replicas: 4
      max_upload_mb: 50
  - name: dysphagia
    route_prefix: /dysphagia
    import_path: plica.serving.app:build
    args:
      bundle: runs/dysphagia/winner
      min_replicas: 1
      max_replicas: 4
      max_upload_mb: 50
