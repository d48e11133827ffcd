name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.100"
  TAG: ${{ github.ref_name }}

jobs:
  check:
    uses: ./.github/workflows/check.yaml

  archives:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: e2e/release
      - name: Check that the tag is the programs' version
        run: test "$(target/release/kubectl-sandyard --version)" = "kubectl-sandyard ${TAG#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error

  publish:
    needs: [check, archives]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # For the attestation.
      id-token: write
      attestations: write
    env:
      GH_TOKEN: ${{ github.token }}
      HOMEPAGE: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}

      - name: Fill in the krew manifest
        run: |
          while read -r sum archive; do
            platform=${archive#kubectl-sandyard-} && platform=${platform%.tar.gz}
            export "SHA256_${platform/-/_}=$sum"
          done < <(cat dist/kubectl-sandyard-*.sha256)
          envsubst <.krew.yaml >dist/krew.yaml

      - name: Push the image and the chart
        run: |
          export IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}
          version=${TAG#v}
          tar -xf dist/sandyard-Linux-x86_64.tar.gz -C "$RUNNER_TEMP"
          SANDYARD_OPERATOR=$RUNNER_TEMP/sandyard SANDYARD_AGENT=$RUNNER_TEMP/sandyard-agent \
            image/operator/build "$IMAGE:$version"
          yq --inplace '.image.repository = strenv(IMAGE)' charts/sandyard/values.yaml
          helm package charts/sandyard --version "$version" --app-version "$version" --destination dist

          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE:$version"
          helm push "dist/sandyard-$version.tgz" "oci://${IMAGE%/*}/charts"

      - uses: actions/attest-build-provenance@v2
        with:
          subject-path: dist/*gz
      - run: gh release create "$TAG" --verify-tag --generate-notes dist/* crds/sandyard.yaml
