#!/usr/bin/env bash
# PageRank on four nodes under Slurm:  sbatch examples/pagerank.sbatch web.txt.zst ranks.h5
#SBATCH --job-name=pagerank
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --time=00:30:00
set -euo pipefail

# One rank for each socket is a good start, with its cores as threads.
run=(srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit tiga-run)

# With an MPI plugin, as in "srun --mpi=pmix", the ranks use MPI. Without one they meet over TCP on
# the first node, with the secret in your home folder.
"${run[@]}" check
"${run[@]}" pagerank "$1" --output "$2" --report "report-$SLURM_JOB_ID.json"
