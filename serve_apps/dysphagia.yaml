# Dysphagia from a voice recording.
#   export PLICA_TOKEN=$(openssl rand -hex 32)    before Ray starts: the apps refuse to run without
#   serve deploy serve_apps/dysphagia.yaml
# Set each `bundle` to a sweep's winner. docs/serving.md lists the other `args`.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000
logging_config:
  enable_access_log: false
applications:
  - name: dysphagia
    route_prefix: /dysphagia
    import_path: plica.serving.app:build
    args:
      bundle: runs/dysphagia/winner
      min_replicas: 1
      max_replicas: 4
      max_upload_mb: 50
