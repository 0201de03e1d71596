# A broker, the service, a feed of real data, and a reader that prints the predictions:
#
#   docker compose -f deploy/compose.yaml up --build
#
# The dashboard is at http://localhost:8000. Its password, with any user name, is printed by
#
#   docker compose -f deploy/compose.yaml exec streamclf cat token
name: streamclf

x-streamclf: &streamclf
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    STREAMCLF_KAFKA__BOOTSTRAP_SERVERS: kafka:9092
    STREAMCLF_FIELDS__LABEL: category

x-kafka: &kafka
  image: apache/kafka:4.1.0

services:
  kafka:
    <<: *kafka
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      # Healthy once the events topic exists.
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic events
      interval: 15s
      timeout: 30s
      start_period: 60s

  streamclf:
    <<: *streamclf
    entrypoint: [sh, -ec]
    command:
      - |
        test -s token || (umask 077 && python -c 'import secrets; print(secrets.token_hex(16))' > token)
        exec streamclf serve --set http.token_file=token
    ports:
      - 127.0.0.1:8000:8000
    restart: on-failure
    depends_on:
      kafka: {condition: service_healthy}

  feed:
    <<: *streamclf
    entrypoint: [sh, -ec]
    command:
      - |
        patches=$$(python -c 'from river import datasets; print(datasets.ImageSegments().path)')
        exec streamclf publish "$$patches" --rate 20
    healthcheck: {disable: true}
    depends_on:
      streamclf: {condition: service_healthy}

  results:
    <<: *kafka
    command: >-
      /opt/kafka/bin/kafka-console-consumer.sh --bootstrap-server kafka:9092
      --topic results --from-beginning --isolation-level read_committed
    depends_on:
      streamclf: {condition: service_healthy}
