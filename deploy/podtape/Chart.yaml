apiVersion: v2
name: podtape
description: A flight recorder for Kubernetes
type: application
version: 0.1.0
appVersion: dev
