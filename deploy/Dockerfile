# From the root of the repository: docker build -f deploy/Dockerfile -t streamclf .
FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/streamclf && /opt/streamclf/bin/pip install --no-cache-dir ".[avro,protobuf]"

FROM python:3.13-slim
# LightGBM links to OpenMP. Debian keeps one version of it, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/streamclf streamclf
COPY --from=build /opt/streamclf /opt/streamclf
# On this address the service demands a token: set STREAMCLF_HTTP__TOKEN or __TOKEN_FILE.
ENV PATH=/opt/streamclf/bin:$PATH \
    STREAMCLF_HTTP__HOST=0.0.0.0
USER 10001:10001
# The state of a service with no broker, and the cache of compiled kernels.
WORKDIR /var/lib/streamclf
VOLUME /var/lib/streamclf
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["streamclf"]
CMD ["serve"]
