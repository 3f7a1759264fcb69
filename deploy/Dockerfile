# Build it from the root of the repository: docker build -f deploy/Dockerfile .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/sessionwire \
    && /opt/sessionwire/bin/pip install --no-cache-dir \
        "/source[ag-ui,anthropic,openai,postgres,pydantic]" -r /source/deploy/app/requirements.txt

FROM python:3.11-slim
COPY --from=build /opt/sessionwire /opt/sessionwire
RUN useradd --system --create-home sessionwire
# The app can't write to this folder, so it can't keep a store that would vanish with the container.
COPY deploy/app /app
WORKDIR /app
USER sessionwire
ENV PATH=/opt/sessionwire/bin:$PATH SESSIONWIRE_HOST=0.0.0.0
EXPOSE 8000
HEALTHCHECK --interval=5s --start-period=20s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/sync/readyz')"]
CMD ["uvicorn", "app:app", "--host", "0.0.0.0", "--port", "8000", "--no-access-log"]
