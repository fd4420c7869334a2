apiVersion: 1
providers:
  - name: foldline
    folder: Foldline
    type: file
    options:
      path: /etc/grafana/dashboards
