import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.util.ByteArrayBuilder;
import com.yahoo.labs.samoa.instances.Attribute;
import com.yahoo.labs.samoa.instances.DenseInstance;
import com.yahoo.labs.samoa.instances.Instance;
import com.yahoo.labs.samoa.instances.Instances;
import com.yahoo.labs.samoa.instances.InstancesHeader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import moa.classifiers.Classifier;
import moa.options.ClassOption;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

/**
 * A MOA learner in Kafka Streams, with exactly-once results. The model is in memory only.
 *
 * <p>The arguments are the servers, the application's id, two topics, and a learner or "none".
 */
public class MoaStreams {
    static final int FEATURES = 8;
    static final List<String> CLASSES = List.of("c0", "c1");

    public static void main(String[] args) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("application.id", args[1]);
        settings.put("state.dir", "streams-state");
        settings.put("processing.guarantee", "exactly_once_v2");
        // These trade latency for throughput, as one would for a backlog.
        settings.put("commit.interval.ms", 500);
        settings.put("producer.batch.size", 512 << 10);
        settings.put("producer.linger.ms", 100);
        settings.put("consumer.max.poll.records", 5000);
        settings.put("buffered.records.per.partition", 20_000);
        settings.put("consumer.max.partition.fetch.bytes", 4 << 20);
        settings.put("consumer.receive.buffer.bytes", 1 << 20);
        settings.put("producer.send.buffer.bytes", 1 << 20);

        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(args[2], Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
                .processValues(() -> new TestThenTrain(args[4]))
                .to(args[3], Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
        new KafkaStreams(builder.build(), settings).start();
    }

    /** It uses Jackson's streaming interface, which is its fastest. */
    static class TestThenTrain extends ContextualFixedKeyProcessor<byte[], byte[], byte[]> {
        final JsonFactory json = new JsonFactory();
        final ByteArrayBuilder buffer = new ByteArrayBuilder();
        final Map<String, Integer> columns = new HashMap<>();
        final InstancesHeader header;
        Classifier learner;

        TestThenTrain(String name) {
            List<Attribute> attributes = new ArrayList<>();
            for (int column = 0; column < FEATURES; column++) {
                columns.put("x" + column, column);
                attributes.add(new Attribute("x" + column));
            }
            attributes.add(new Attribute("label", CLASSES));
            header = new InstancesHeader(new Instances("events", attributes, 0));
            header.setClassIndex(FEATURES);
            if (!name.equals("none")) {
                try {
                    learner = (Classifier) ClassOption.cliStringToObject(name, Classifier.class, null);
                } catch (Exception error) {
                    throw new IllegalArgumentException(name, error);
                }
                learner.prepareForUse();
                learner.setModelContext(header);
            }
        }

        @Override
        public void process(FixedKeyRecord<byte[], byte[]> record) {
            try {
                double[] values = new double[FEATURES + 1];
                String id = read(record.value(), values);
                context().forward(record.withValue(write(id, testThenTrain(values))));
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }

        /** Fills in the features and the label, and gives the id. */
        String read(byte[] event, double[] values) throws IOException {
            String id = null;
            try (JsonParser parser = json.createParser(event)) {
                parser.enable(JsonParser.Feature.USE_FAST_DOUBLE_PARSER).nextToken();
                for (String name; (name = parser.nextFieldName()) != null; ) {
                    parser.nextToken();
                    switch (name) {
                        case "id" -> id = parser.getText();
                        case "label" -> values[FEATURES] = CLASSES.indexOf(parser.getText());
                        default -> values[columns.get(name)] = parser.getDoubleValue();
                    }
                }
            }
            return id;
        }

        double[] testThenTrain(double[] values) {
            if (learner == null) {
                return new double[CLASSES.size()];
            }
            Instance instance = new DenseInstance(1, values);
            instance.setDataset(header);
            double[] votes = learner.getVotesForInstance(instance);
            learner.trainOnInstance(instance);
            return Arrays.copyOf(votes, CLASSES.size());
        }

        byte[] write(String id, double[] votes) throws IOException {
            double total = votes[0] + votes[1];
            buffer.reset();
            try (JsonGenerator out = json.createGenerator(buffer)) {
                out.enable(JsonGenerator.Feature.USE_FAST_DOUBLE_WRITER).writeStartObject();
                out.writeStringField("type", "prediction");
                out.writeStringField("id", id);
                out.writeStringField("prediction", CLASSES.get(votes[1] > votes[0] ? 1 : 0));
                out.writeObjectFieldStart("proba");
                for (int slot = 0; slot < votes.length; slot++) {
                    out.writeNumberField(CLASSES.get(slot), total > 0 ? votes[slot] / total : 0.5);
                }
            }
            return buffer.toByteArray();
        }
    }
}
