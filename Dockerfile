ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
# No shell and no package manager, and the same glibc as the build image.
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin elbowroom

FROM ${RUNTIME_IMAGE}
COPY --from=build /source/target/release/elbowroom /elbowroom
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/elbowroom"]
CMD ["serve"]
