# The release workflow fills in the variables, and publishes this as krew.yaml.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: sandyard
spec:
  version: ${TAG}
  homepage: ${HOMEPAGE}
  shortDescription: Create sandbox VMs and work in them
  description: |
    Creates Sandyard Workspaces, and reaches them with nothing but a kubeconfig:
    commands, shells, SSH, files, ports and previews. The cluster must run the
    Sandyard operator.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: ${HOMEPAGE}/releases/download/${TAG}/kubectl-sandyard-Linux-x86_64.tar.gz
      sha256: ${SHA256_Linux_x86_64}
      bin: kubectl-sandyard
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: ${HOMEPAGE}/releases/download/${TAG}/kubectl-sandyard-Linux-aarch64.tar.gz
      sha256: ${SHA256_Linux_aarch64}
      bin: kubectl-sandyard
    - selector:
        matchLabels: {os: darwin, arch: amd64}
      uri: ${HOMEPAGE}/releases/download/${TAG}/kubectl-sandyard-Darwin-x86_64.tar.gz
      sha256: ${SHA256_Darwin_x86_64}
      bin: kubectl-sandyard
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: ${HOMEPAGE}/releases/download/${TAG}/kubectl-sandyard-Darwin-arm64.tar.gz
      sha256: ${SHA256_Darwin_arm64}
      bin: kubectl-sandyard
