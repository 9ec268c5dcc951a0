FROM python:3.11-slim-trixie

ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 AGENTSITE_DATA_DIR=/data

# For backups. Its version must not be older than the server's in compose.yaml.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client-17 \
    && rm -r /var/lib/apt/lists/*

COPY requirements/base.txt /source/requirements/
RUN pip install --no-deps --requirement /source/requirements/base.txt
COPY . /source
RUN pip install --no-deps /source \
    && useradd --create-home --uid 1000 agentsite \
    && install --directory --owner agentsite --mode 700 /data

USER agentsite
WORKDIR /home/agentsite
VOLUME /data
EXPOSE 8000
CMD ["agentsite", "up", "--host", "0.0.0.0"]
