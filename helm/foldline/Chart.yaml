apiVersion: v2
name: foldline
description: Keeps read models equal to an event store, whatever crashes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
