FROM docker.io/library/rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates tzdata
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin rebalancer \
 && packaging/image-root target/release/rebalancer /image

FROM scratch
LABEL org.opencontainers.image.title=rebalancer org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /image /
USER 1000:1000
EXPOSE 10258
ENTRYPOINT ["/bin/rebalancer"]
CMD ["--help"]
