# From the top of the checkout: docker build -f pipelines/Dockerfile -t hearank:0.2.0 .
FROM python:3.11-slim-bookworm AS build
# torch's CPU build is several gigabytes smaller. To train on a GPU, name an index that has a CUDA build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN python -m venv /opt/hearank \
    && /opt/hearank/bin/pip install --no-cache-dir --index-url "$TORCH_INDEX" "torch>=2.4,<3"
COPY pyproject.toml README.md LICENSE /source/
COPY hearank /source/hearank
RUN /opt/hearank/bin/pip install --no-cache-dir "/source[kubernetes,aws]"

FROM python:3.11-slim-bookworm
# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /tmp hearank \
    && install -d -o hearank -g hearank /var/lib/hearank
COPY --from=build /opt/hearank /opt/hearank
ENV PATH=/opt/hearank/bin:$PATH HEARANK_STORE=/var/lib/hearank
USER 10001
WORKDIR /tmp
VOLUME /var/lib/hearank
ENTRYPOINT ["hearank"]
CMD ["schedule"]
