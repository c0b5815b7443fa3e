# A -base image, because pip brings the CUDA libraries and a fuller image's would shadow them.
ARG BASE_IMAGE=nvidia/cuda:12.9.1-base-ubuntu24.04@sha256:29e5e3425e2e0f5a4e97c9fb4695ba4887cd78210a43cf94c3bcafc6ab01c5e6
FROM ${BASE_IMAGE}

# NVIDIA's package list is not needed, and its forward-compatible driver would displace a GeForce's own.
# Distributions drop old package versions, so pins here would only break the build.
# hadolint ignore=DL3008
RUN rm -rf /etc/apt/sources.list.d/cuda* /usr/local/cuda*/compat \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates python3 python3-venv tini \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv \
    && useradd --uid 10001 --no-log-init --home-dir /tmp nas1d \
    && install -d -m 1777 /results

# gpu, or cpu for an image without the CUDA libraries.
ARG VARIANT=gpu
COPY requirements/gpu.txt /opt/locks/gpu.txt
COPY requirements/base.txt /opt/locks/cpu.txt
# TensorFlow's own search path misses some of the wheels' libraries. The links give them a place under any Python.
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps --require-hashes -r "/opt/locks/${VARIANT}.txt" \
    && mkdir -p /opt/cuda/lib \
    && find /opt/venv -path "*/nvidia/*/lib/*.so*" -exec ln -s {} /opt/cuda/lib/ \; \
    && find /opt/venv -type d -path "*/nvidia/cuda_nvcc" -exec ln -s {} /opt/cuda/nvcc \;

# The base asks for a driver as new as its own CUDA, where any for CUDA 12 will do.
# Under --user there may be no home, and no name for the user.
ENV PATH=/opt/venv/bin:/opt/cuda/nvcc/bin:${PATH} \
    LD_LIBRARY_PATH=/opt/cuda/lib:/usr/local/nvidia/lib:/usr/local/nvidia/lib64 \
    XLA_FLAGS=--xla_gpu_cuda_data_dir=/opt/cuda/nvcc \
    NVIDIA_REQUIRE_CUDA="cuda>=12.0" \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    HOME=/tmp \
    USER=nas1d \
    LANG=C.UTF-8 \
    COLORTERM=truecolor \
    NAS1D_IN_IMAGE=1 \
    NAS1D_RESULTS=/results

COPY . /opt/source
# Ubuntu's own user has a private home, where `container run` may have to mount a caller's files.
RUN rm -rf /home/ubuntu \
    && pip install --no-cache-dir --no-deps --no-build-isolation /opt/source \
    && chmod -R a+rX /opt/venv/lib/python3*/site-packages/nas1d

USER 10001
WORKDIR /results
VOLUME /results
ENTRYPOINT ["tini", "-s", "--", "nas1d-bench"]
