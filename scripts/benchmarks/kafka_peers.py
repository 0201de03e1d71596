"""River behind Kafka, as its users would run it. It runs in the peers' own environment."""

import sys

import msgspec
from river import naive_bayes, neighbors


def classifier(name: str):
    if name == "nb":
        model = naive_bayes.GaussianNB()
    else:
        model = neighbors.KNNClassifier(5, engine=neighbors.LazySearch(1000))

    def classify(event: dict) -> dict:
        name, label = event.pop("id"), event.pop("label")
        proba = model.predict_proba_one(event)
        model.learn_one(event, label)
        choice = max(proba, key=proba.get, default=None)
        return {"type": "prediction", "id": name, "prediction": choice, "proba": proba}

    return classify


def loop(classify, commit_seconds: float, servers: str, group: str, source: str, sink: str) -> None:
    """At least once."""
    import uvloop
    from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

    async def main() -> None:
        consumer = AIOKafkaConsumer(
            source,
            bootstrap_servers=servers,
            group_id=group,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
        )
        producer = AIOKafkaProducer(bootstrap_servers=servers, max_batch_size=500_000)
        async with consumer, producer:
            while True:
                fetched = await consumer.getmany(timeout_ms=1000, max_records=1000)
                for messages in fetched.values():
                    for message in messages:
                        result = classify(msgspec.json.decode(message.value))
                        await producer.send(sink, msgspec.json.encode(result), message.key)
                await producer.flush()
                await consumer.commit()

    uvloop.run(main())


def quix(classify, commit_seconds: float, servers: str, group: str, source: str, sink: str) -> None:
    """Exactly-once results. With frequent commits, every wait in its client is cut short too."""
    from quixstreams import Application

    prompt = {"linger.ms": 0, "retry.backoff.ms": 1, "socket.nagle.disable": True}
    app = Application(
        servers,
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=commit_seconds,
        consumer_poll_timeout=min(1, commit_seconds),
        producer_extra_config=prompt if commit_seconds < 1 else {},
        consumer_extra_config={"socket.nagle.disable": True, "fetch.queue.backoff.ms": 10},
        loglevel="ERROR",
    )
    app.dataframe(app.topic(source)).apply(classify).to_topic(app.topic(sink))
    app.run()


if __name__ == "__main__":
    kind, model, commit_seconds, *names = sys.argv[1:]
    {"loop": loop, "quix": quix}[kind](classifier(model), float(commit_seconds), *names)
