# From the repository's root: docker build --file ops/Dockerfile --tag penstock .
FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path daemon --root /out && strip /out/bin/penstock

FROM debian:bookworm-slim
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin penstock \
    && install -d -o penstock -g penstock -m 0700 /data
COPY --from=build /out/bin/penstock /usr/bin/penstock
USER 10001:10001
VOLUME /data
# Listening on every address, it refuses to start without a password or client certificates.
ENV PENSTOCK_DIR=/data/penstock PENSTOCK_BIND=0.0.0.0
EXPOSE 6379
ENTRYPOINT ["penstock"]
