# From the top of the repository:
#   docker build -f deploy/Dockerfile -t warren .
# With --target prebuilt, the context is a directory that deploy/image-root has filled, and no image is pulled.

FROM scratch AS empty
ENV PATH=/usr/bin \
    WARREN_DATA_DIR=/var/lib/warren \
    WARREN_AMQP_LISTEN=0.0.0.0:5672 \
    WARREN_HTTP_LISTEN=0.0.0.0:15672
USER 65532:65532
EXPOSE 5672 15672 25672
HEALTHCHECK --interval=2s --timeout=2s --start-period=60s CMD ["warren", "ready"]
ENTRYPOINT ["warren"]
CMD ["serve"]

# Without BuildKit, Docker also runs this stage on its way to the last one, and throws it away. Each COPY must then match
# something in the repository, which is all that LICENSE is here for.
FROM empty AS prebuilt
COPY system* LICENSE* /
COPY --chown=65532:65532 data* LICENSE* /var/lib/warren/
VOLUME /var/lib/warren

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && deploy/image-root target/release/warren /image

FROM empty
COPY --from=build /image/system/ /
COPY --from=build --chown=65532:65532 /image/data/ /var/lib/warren/
VOLUME /var/lib/warren
