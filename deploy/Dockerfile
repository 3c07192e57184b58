# From the repository's root: docker build -f deploy/Dockerfile -t pseudotrack .
# PyPI's torch brings its own CUDA libraries, so one image serves GPU and CPU nodes.
# It needs NVIDIA driver 580 or later on the nodes.
FROM python:3.11-slim

# KubeRay's health probes call wget. Triton, which torch uses on a GPU, compiles C.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/*
# Where GKE mounts the NVIDIA driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY pseudotrack /src/pseudotrack
# ray[default] adds the job server, which `ray job submit` and KubeRay need.
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[s3,gcs]" "ray[default]" && rm -rf /src

RUN useradd --create-home pseudotrack
USER pseudotrack
WORKDIR /home/pseudotrack
ENV RAY_USAGE_STATS_ENABLED=0
CMD ["pseudotrack", "--help"]
