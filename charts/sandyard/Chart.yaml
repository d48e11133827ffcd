apiVersion: v2
name: sandyard
description: Converges sandbox VMs at outside vendors toward what YAML declares
type: application
version: 0.1.0
appVersion: 0.1.0
# Admission policies are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [sandbox, workspace, operator]
