# The build context is assembled by openrca_inspect/backends/image.py.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}

# The base may end with another user. The compose files choose who runs each service.
USER root
ARG PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore
ARG INSTALL="python3 -m pip install --quiet --no-cache-dir --disable-pip-version-check --no-deps"
COPY requirements.txt /opt/openrca/
RUN $INSTALL --only-binary=:all: -r /opt/openrca/requirements.txt
# This file is empty unless the run has the toolkit. Both images share the layer above.
COPY requirements-toolkit.txt /opt/openrca/
RUN [ ! -s /opt/openrca/requirements-toolkit.txt ] || \
    $INSTALL --only-binary=:all: -r /opt/openrca/requirements-toolkit.txt
# And this one unless it has the coding agents.
COPY requirements-agents.txt /opt/openrca/
ARG AGENTS=/usr/local/lib/coding-agents
RUN [ ! -s /opt/openrca/requirements-agents.txt ] || { \
    $INSTALL --only-binary=:all: --target $AGENTS -r /opt/openrca/requirements-agents.txt && \
    ln -sf $AGENTS/claude_agent_sdk/_bundled/claude $AGENTS/codex_cli_bin/bin/codex /usr/local/bin/; }

COPY openrca_inspect /opt/openrca/openrca_inspect
COPY unlisted /opt/openrca/unlisted
RUN python3 -m compileall -q /opt/openrca && chmod -R a+rX /opt/openrca && \
    chmod 0111 /opt/openrca/unlisted
ENV PYTHONPATH=/opt/openrca
ENTRYPOINT []
USER 65534:65534
