# A CPU head and multi-GPU workers that come and go, on AWS. From the repository's root:
#
#   ray get-auth-token --generate && ray up cluster.yaml && ray dashboard cluster.yaml
#
# Fill in CHANGE_ME first. docs/clusters.md has the rest.
cluster_name: plica
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # a stopped node's disk would keep decoded recordings

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: plica
  pull_before_run: true
  run_options: [--ulimit nofile=65536:65536]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it coordinates; nothing trains here
    node_config:
      InstanceType: m6i.2xlarge
      # Shared storage is a bucket. This role, on every node, must read and write it.
      IamInstanceProfile: &bucket_access {Name: CHANGE_ME}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 500, VolumeType: gp3, Encrypted: true}
  gpu_spot:
    min_workers: 0
    max_workers: 6
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g5.12xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: *bucket_access
      BlockDeviceMappings: *disk
  gpu_on_demand:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g5.12xlarge
      IamInstanceProfile: *bucket_access
      BlockDeviceMappings: *disk

file_mounts:
  ~/plica/platform: ./platform
  ~/plica/pyproject.toml: ./pyproject.toml
  ~/plica/constraints.txt: ./constraints.txt
  ~/plica/README.md: ./README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - pip install -c ~/plica/constraints.txt "$HOME/plica[s3]"

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
