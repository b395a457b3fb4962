# `leafclick serve` in the small install, with a model and its compiled kernels. docs/serving.md
# explains it.
#
#   docker build --tag ranker --build-context model=../study/artifacts/model .
#   docker run --env LEAFCLICK_TOKEN --publish 8000:8000 ranker

FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN pip install uv \
    && uv export --frozen --all-extras --no-hashes --no-emit-project --output-file locked.txt
RUN python -m venv /opt/leafclick
ENV PATH=/opt/leafclick/bin:$PATH PIP_CONSTRAINT=/source/locked.txt
RUN pip install numba numpy pyarrow pydantic filelock
RUN pip install typer httptools prometheus-client starlette uvicorn uvloop
# Such as "redis hiredis" for --redis, or "pandas" for a time format with % in it.
ARG PACKAGES=""
RUN if [ -n "$PACKAGES" ]; then pip install $PACKAGES; fi
RUN pip install --no-deps .

FROM python:3.11-slim
COPY --from=build /opt/leafclick /opt/leafclick
# numba reads its cache only from a folder that it can write to.
RUN useradd --uid 1000 leafclick && install --directory --mode 1777 /var/cache/leafclick
USER leafclick
# By default, kernels are cached for the very processor that compiled them, and would be compiled
# again on another.
ENV PATH=/opt/leafclick/bin:$PATH NUMBA_CACHE_DIR=/var/cache/leafclick NUMBA_CPU_NAME=generic
COPY --from=model --chown=leafclick . /model
RUN umask 0 && leafclick compile /model
VOLUME /var/cache/leafclick /tmp

EXPOSE 8000
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/ready')"]
ENTRYPOINT ["leafclick", "serve", "--host", "0.0.0.0"]
CMD ["/model"]
