"""An sbatch script that runs one sweep on a private cluster, and goes on after the time limit."""

import re
import sys
from collections.abc import Sequence
from shlex import quote

from qsweep.cluster.submit.bundle import OVERHEAD_BYTES, Bundle

MOST_REQUEUES = 50

_SCRIPT = """\
#!/bin/bash
{directives}
set -euo pipefail

python={python}
unset RAY_ADDRESS RAY_AUTH_TOKEN_PATH

# The token, the ports and the folder are this job's own, so it can share its nodes. The token stays in the environment.
RAY_AUTH_TOKEN=$("$python" -P -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
scratch=$(mktemp -d) step='' driver='' out_of_time=''

finish() {{
    # Only what this job started. A killed srun would give the workers no time to clear up.
    if [[ -n $step ]] && scancel --signal=TERM "$SLURM_JOB_ID"; then
        timeout 20 tail --pid="$step" -f /dev/null || true
    fi
    for pid in $(jobs -p); do kill "$pid" 2>/dev/null || true; done
    rm -rf "$scratch"
    wait
}}
trap finish EXIT

# Slurm sends USR1 {warning} s before the time limit. On TERM, the driver saves every running trial.
trap 'out_of_time=yes; [[ -z $driver ]] || kill -TERM "$driver"' USR1

{unpack}

size=(--cpus "$SLURM_CPUS_PER_TASK" --gpus {gpus} --memory "$((SLURM_MEM_PER_NODE - {overhead}))M")
host=127.0.0.1
if ((SLURM_JOB_NUM_NODES > 1)); then
    # This node's address as another one sees it. Its own name may resolve to 127.0.1.1 here, as on Debian.
    host=$(srun --nodes=1 --ntasks=1 --exclude="$SLURMD_NODENAME" printenv SLURM_LAUNCH_NODE_IPADDR)
fi
mkfifo "$scratch/address"
"$python" -P -m qsweep cluster up --host "$host" --port 0 --no-jobs --foreground "${{size[@]}}" >"$scratch/address" &
read -r address <"$scratch/address"

if ((workers = SLURM_JOB_NUM_NODES - 1)); then
    srun --nodes="$workers" --ntasks="$workers" --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$SLURMD_NODENAME" \\
        --export=ALL --no-kill --kill-on-bad-exit=0 --wait=0 \\
        "$python" -P -m qsweep cluster join "$address" --foreground "${{size[@]}}" >/dev/null &
    step=$!
    # The checks before the first trial should cover every node. One that is later still is checked as it joins.
    until ((SECONDS > 120)) || [[ -n $out_of_time ]] ||
        (($("$python" -P -m qsweep cluster status --address "$address" | grep -c ' worker ') >= workers)); do
        sleep 2
    done
fi

status=143
if [[ -z $out_of_time ]]; then
    "$python" {arguments} --address "$address" &
    driver=$!
    # A signal ends a wait early, so wait again for the driver's own status.
    wait "$driver" || true
    wait "$driver" && status=0 || status=$?
fi

if [[ -n $out_of_time ]] && ((status > 128)); then
    if ((${{SLURM_RESTART_COUNT:-0}} < {requeues})); then
        echo "Out of time: requeueing job $SLURM_JOB_ID."
        finish  # first, because a requeue ends this script
        scontrol requeue "$SLURM_JOB_ID"
    else
        echo "Out of time after {requeues} requeues. Submit this script again to go on."
    fi
fi
exit "$status"
"""


def time_limit(text: str) -> int:
    """Seconds in one of Slurm's forms: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text.strip(), re.ASCII)):
        raise ValueError(f"--time {text} is not a Slurm time, such as 90, 4:00:00 or 2-00:00:00")
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return 86400 * int(match[1] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))


def sbatch_script(
    bundle: Bundle, *, nodes: int, cpus: int, gpus: int, memory: int | None, time: str, options: Sequence[str] = ()
) -> str:
    """`cpus`, `gpus` and `memory` (bytes) are for each node. `options` are further sbatch options."""
    seconds = time_limit(time)
    # Slurm may signal up to a minute early.
    if seconds < 120:
        raise ValueError(f"--time {time} leaves no time to train between starting and saving; give 2 minutes or more")
    warning = min(120, seconds // 4)
    directives = [
        f"--job-name={bundle.label}",
        f"--nodes={nodes}",
        "--ntasks-per-node=1",
        f"--cpus-per-task={cpus}",
        f"--mem={bundle.node_memory(cpus, memory) // 2**20}M",
        *([f"--gres=gpu:{gpus}"] if gpus else []),
        f"--time={time.strip()}",
        f"--signal=B:USR1@{warning}",
        "--requeue",
        "--open-mode=append",
        "--output=%x-%j.out",
        *map(_directive, options),
    ]
    return _SCRIPT.format(
        directives="\n".join(f"#SBATCH {directive}" for directive in directives),
        python=quote(sys.executable),
        warning=warning,
        unpack=bundle.unpack_commands('"$scratch"'),
        gpus=gpus,
        overhead=OVERHEAD_BYTES // 2**20,
        arguments=bundle.run_arguments('"$scratch"'),
        requeues=MOST_REQUEUES,
    )


def _directive(option: str) -> str:
    name, equals, value = option.partition("=")
    if not re.fullmatch("(--)?[a-z][a-z-]+", name) or not value.isprintable() or set(value) & set('"\\'):
        raise ValueError(f'--sbatch {option!r} must be NAME or NAME=VALUE on one line, with no " or \\')
    # sbatch splits a directive at spaces, ends it at a #, and honours double quotes.
    return f"--{name.removeprefix('--')}{equals}" + (f'"{value}"' if re.search("[ '#]", value) else value)
