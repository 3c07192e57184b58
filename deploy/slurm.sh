#!/usr/bin/env bash
# Runs any pseudotrack command on a Ray cluster made of the allocation's nodes. A requeued job resumes.
#
#   sbatch deploy/slurm.sh label /shared/videos.csv --out /shared/dataset --config full
#   sbatch deploy/slurm.sh train /shared/dataset --out /shared/run --config full --set student.workers=32
#
#SBATCH --job-name=pseudotrack
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=64
#SBATCH --gpus-per-node=8
#SBATCH --requeue
set -euo pipefail

# The nodes' ports are open to everyone on the cluster, so Ray must ask for a token.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
export RAY_ADDRESS="${nodes[0]}:$port"

# Left to itself, Ray counts the machine's cores rather than the allocation's.
start_ray() {
    local node=$1
    shift
    srun --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" "$@" &
}
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT

start_ray "${nodes[0]}" --head --port="$port" --include-dashboard=false
timeout 300 bash -c 'until ray health-check 2>/dev/null; do sleep 2; done'
for node in "${nodes[@]:1}"; do
    start_ray "$node" --address="$RAY_ADDRESS"
done

# This script runs on the first node. The others get work as they join.
pseudotrack "$@"
