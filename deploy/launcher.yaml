# For Ray's cluster launcher, on machines that you reach by SSH. Fill in the addresses and the user, then from the
# root of this repository:
#
#   pip wheel --no-deps --wheel-dir dist .
#   ray up --disable-usage-stats deploy/launcher.yaml
#
# `ray up` and `ray down` run `ray stop` on the head, which ends every Ray of that user there.
cluster_name: qsweep
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.1
  worker_ips: [192.0.2.2, 192.0.2.3]
auth:
  ssh_user: qsweep

# Both are the number of worker_ips.
min_workers: 2
max_workers: 2

file_mounts:
  ~/qsweep/dist: ./dist
  ~/qsweep/requirements.txt: ./requirements.txt

setup_commands:
  - python3.14 -m venv ~/qsweep/venv
  # For GPUs, remove this line: the next one then installs torch's CUDA build, of several GB.
  - ~/qsweep/venv/bin/pip install --no-deps --index-url https://download.pytorch.org/whl/cpu $(grep ^torch== ~/qsweep/requirements.txt)
  - ~/qsweep/venv/bin/pip install --requirement ~/qsweep/requirements.txt
  - ~/qsweep/venv/bin/pip install --no-deps --force-reinstall ~/qsweep/dist/qsweep-*.whl
  # The launcher and each job look for ray and python on the PATH.
  - grep -qs qsweep/venv ~/.bashrc || echo 'PATH=~/qsweep/venv/bin:$PATH' >>~/.bashrc

# Left to itself, `ray start` finds its address by connecting to a public resolver. So the head is given the address at
# which SSH reached it, and qsweep starts the workers: `ray start` refuses to, under the variable that stops the search.
# Ray 2.61's second autoscaler takes a local head for a worker, and so starts one worker too few.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=nowhere
    ray start --head --node-ip-address=$(echo $SSH_CONNECTION | cut -d " " -f 3) --port=6379 --disable-usage-stats
    --object-store-memory=134217728 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - qsweep cluster down
  - qsweep cluster join $RAY_HEAD_IP:6379
