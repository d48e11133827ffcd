apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {sandyard.dev/vercel: allowed}
