apiVersion: 1

providers:
  - name: Separatrix
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
