global:
  scrape_interval: 5s

scrape_configs:
  - job_name: separatrix
    authorization:
      credentials_file: /run/separatrix/token
    static_configs:
      - targets: ["separatrix:8080"]
