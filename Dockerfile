# One image for the gateway (`serve`) and for worker hosts (`worker`). See docs/operate/containers.md.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /build
# As constraints, the pins give the versions that were tested, and install no development tool.
COPY pins/dev.txt pyproject.toml README.md ./
RUN python -m venv tools \
    && tools/bin/pip install --quiet --constraint dev.txt uv \
    && python -m venv --without-pip /opt/toolcrib \
    && tools/bin/uv pip install --quiet --python /opt/toolcrib \
        --constraint dev.txt --requirement pyproject.toml --extra otel --extra code --extra search
COPY client client
COPY server server
COPY workers workers
RUN tools/bin/uv pip install --quiet --python /opt/toolcrib --compile-bytecode \
    --build-constraint dev.txt --no-deps .

FROM ${BASE}
COPY --from=build /opt/toolcrib /opt/toolcrib
ENV PATH=/opt/toolcrib/bin:$PATH TOOLCRIB_DATA_DIR=/var/lib/toolcrib
RUN useradd --uid 10001 --user-group --home-dir /var/lib/toolcrib --shell /usr/sbin/nologin toolcrib \
    && install -d -o toolcrib -g toolcrib -m 0700 /var/lib/toolcrib
# The base has no bytecode for the standard library, and a read-only container cannot keep any.
RUN python -c "import toolcrib_server.app.gateway, toolcrib_worker._host.host"
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 7411 7412 7413
ENTRYPOINT ["toolcrib"]
CMD ["--help"]
