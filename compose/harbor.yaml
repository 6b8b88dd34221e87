# The containers of a Harbor task. openrca_inspect/training/harbor/task_files.py fills in the
# variables, and adds to the agent's the mounts, the environment and the limits of compose.yaml.
# Variables that have a default are left for Harbor's run.
agent:
  # The image is built when it is first needed, and never looked for in a registry.
  pull_policy: never
  build: &build
    context: ${BUILD_CONTEXT}
    network: ${OPENRCA_BUILD_NETWORK:-default}
    args:
      BASE_IMAGE: ${BASE_IMAGE}
  command: [python3, -I, "${SCRIPT}", idle]
  init: false
  # Harbor prepares the container as root. task.toml names the agent's user, who has no capability.
  user: "0:0"
  cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
  memswap_limit: ${MEMORY:-0}
  # /tmp stays on the disk, since the files that Harbor copies in would not reach a tmpfs.
  tmpfs:
    - ${WORKING_FOLDER}:exec,mode=0777,size=${SCRATCH_BYTES}
    - /var/tmp:exec,mode=1777,size=${VAR_TMP_BYTES}
verifier:
  pull_policy: never
  build: *build
  stop_signal: SIGKILL
  network_mode: none
  volumes:
    - {type: bind, source: ., target: /tests, read_only: true}
