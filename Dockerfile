ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
# Only the program is linked statically: macros and build scripts cannot be.
RUN cargo rustc --release --locked --bin elbowroom -- -C target-feature=+crt-static -C strip=symbols

FROM ${RUNTIME_IMAGE}
# For a kubeconfig that names no certificate authority.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/share/doc/libc6/copyright /licenses/LICENSE.glibc
COPY LICENSE /licenses/
COPY --from=build /source/target/release/elbowroom /elbowroom
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/elbowroom"]
CMD ["serve"]
