#!/bin/bash
# A sweep on two nodes of four GPUs. Submit it as: sbatch sweep.sbatch TABLE DIRECTORY [SWEEP_OPTION...]
# If Slurm pre-empts the job, it requeues it and the sweep resumes. After a timeout, resubmit the job.
#SBATCH --job-name=tropofit
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit \
  tropofit sweep "$1" --recipe pwv --device cuda -o "$2" "${@:3}"
