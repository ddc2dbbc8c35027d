# The proxy of docker-compose.yml when DEVICEFLOW_UPSTREAM names your own service. All traffic passes unshaped
# until you make a flow, on the web page or with `deviceflow flows`. Redis keeps such flows across restarts.
listen: ":8080"
admin: ":8081"
shelf: redis://redis:6379?password_file=/secrets/redis-password
limits: {shelved_bytes: 512MiB} # within Redis's maxmemory
