# Three nodes. `make up` builds the image, writes the secrets to .env beside this file, and starts them.

x-settings: &settings
  WARREN_NODE_ID: hostname
  WARREN_PEERS: 1=warren-0:25672,2=warren-1:25672,3=warren-2:25672
  WARREN_CLUSTER_LISTEN: 0.0.0.0:25672
  WARREN_CLUSTER_SECRET: ${CLUSTER_SECRET:?run make up}
  WARREN_DEFAULT_USER: ${ADMIN_USER:?run make up}
  WARREN_DEFAULT_PASS: ${ADMIN_PASSWORD:?run make up}
  WARREN_GUEST_FROM_ANYWHERE: ${GUEST_FROM_ANYWHERE:-false}

x-node: &node
  image: ${IMAGE:-warren}
  environment: *settings
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  warren-0:
    <<: *node
    hostname: warren-0
    ports: ["127.0.0.1:${AMQP_PORT_0:-5672}:5672", "127.0.0.1:${HTTP_PORT_0:-15672}:15672"]
    volumes: ["data-0:/var/lib/warren"]
  warren-1:
    <<: *node
    hostname: warren-1
    ports: ["127.0.0.1:${AMQP_PORT_1:-5673}:5672", "127.0.0.1:${HTTP_PORT_1:-15673}:15672"]
    volumes: ["data-1:/var/lib/warren"]
  warren-2:
    <<: *node
    hostname: warren-2
    ports: ["127.0.0.1:${AMQP_PORT_2:-5674}:5672", "127.0.0.1:${HTTP_PORT_2:-15674}:15672"]
    volumes: ["data-2:/var/lib/warren"]

volumes:
  data-0:
  data-1:
  data-2:
