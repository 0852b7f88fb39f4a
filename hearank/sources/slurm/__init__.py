"""What Slurm knows of its nodes."""
