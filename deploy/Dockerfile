# From the top of the repository: docker build -f deploy/Dockerfile -t agent-blackboard .
FROM python:3.11-slim AS build
COPY . /src
RUN python -m venv /opt/blackboard && /opt/blackboard/bin/pip install --no-cache-dir '/src[s3]'

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home --home-dir /var/lib/blackboard blackboard \
    && install -d -o 10001 -m 700 /srv/blackboard/keys /srv/blackboard/cold
COPY --from=build /opt/blackboard /opt/blackboard
COPY deploy/team.py /etc/blackboard/team.py
ENV PATH=/opt/blackboard/bin:$PATH BLACKBOARD_HOME=/var/lib/blackboard PYTHONUNBUFFERED=1
USER 10001
WORKDIR /var/lib/blackboard
# Keys and derived data. Only the keys cannot be made again.
VOLUME /var/lib/blackboard
ENTRYPOINT ["blackboard"]
CMD ["--help"]
