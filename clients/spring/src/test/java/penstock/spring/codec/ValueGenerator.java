package penstock.spring.codec;

import java.io.File;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.net.InetAddress;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.sql.Time;
import java.sql.Timestamp;
import java.time.DayOfWeek;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Currency;
import java.util.Date;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.LinkedList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.TimeZone;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import org.springframework.http.HttpMethod;
import org.springframework.http.HttpStatus;
import org.springframework.http.HttpStatusCode;
import org.springframework.http.MediaType;
import org.springframework.integration.message.AdviceMessage;
import org.springframework.integration.support.MutableMessage;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHandlingException;
import org.springframework.messaging.support.ErrorMessage;
import org.springframework.messaging.support.GenericMessage;
import org.springframework.util.LinkedCaseInsensitiveMap;
import org.springframework.util.LinkedMultiValueMap;
import org.springframework.util.MimeType;
import penstock.spring.codec.Payloads.Account;
import penstock.spring.codec.Payloads.Card;
import penstock.spring.codec.Payloads.Cash;
import penstock.spring.codec.Payloads.Colour;
import penstock.spring.codec.Payloads.Envelope;
import penstock.spring.codec.Payloads.Order;
import penstock.spring.codec.Payloads.OutOfStockException;
import penstock.spring.codec.Payloads.Payment;
import penstock.spring.codec.Payloads.Purchase;
import penstock.spring.codec.Payloads.SavingsAccount;

/** Generates messages that both built-in codecs must store. The values depend only on the seed. */
final class ValueGenerator {
    private static final String CHARACTERS = "ab \"\\/\n\u0000\u007fé€\u2028\ufeff\uffff\ud83d\ude00";

    private final Random random;

    ValueGenerator(long seed) {
        random = new Random(seed);
    }

    Message<?> generateMessage(int depth) {
        Map<String, Object> headers = generateMap(new HashMap<>(), depth);
        headers.put("id", generateUuid());
        headers.put("timestamp", random.nextLong(Long.MAX_VALUE));
        ExactHeaders exact = new ExactHeaders(headers);
        return switch (random.nextInt(depth > 0 ? 6 : 4)) {
            case 0 -> new MutableMessage<>(generateValue(depth), headers);
            case 4 -> new AdviceMessage<>(generateValue(depth), exact, generateMessage(depth - 1));
            case 5 -> new ErrorMessage(generateFailure(depth - 1), exact, generateMessage(depth - 1));
            default -> new GenericMessage<>(generateValue(depth), exact);
        };
    }

    Object generateValue(int depth) {
        if (depth == 0 || random.nextInt(3) == 0) {
            return generateLeaf();
        }
        int next = depth - 1;
        return choose(
                () -> generateElements(new ArrayList<>(), next),
                () -> generateElements(new LinkedList<>(), next),
                () -> generateElements(new ArrayDeque<>(), next),
                () -> generateElements(new CopyOnWriteArrayList<>(), next),
                () -> generateElements(new ArrayList<>(), next).toArray(),
                () -> List.copyOf(generateElements(new ArrayList<>(), next)),
                () -> Arrays.asList(null, generateValue(next)),
                () -> new LinkedHashSet<>(
                        List.of(generateText(), random.nextLong(), generateUuid(), generatePayment())),
                () -> new HashSet<>(List.of(generateText(), random.nextInt(), generatePayment())),
                () -> new TreeSet<>(List.of(random.nextLong(), random.nextLong())),
                () -> generateMap(new HashMap<>(), next),
                () -> generateMap(new LinkedHashMap<>(), next),
                () -> generateMap(new TreeMap<>(), next),
                () -> generateMap(new ConcurrentHashMap<>(), next),
                () -> generateMap(new LinkedCaseInsensitiveMap<>(), next),
                () -> new LinkedMultiValueMap<>(Map.of(generateName(), generateElements(new ArrayList<>(), next))),
                () -> new EnumMap<>(Map.of(Colour.BLUE, generateValue(next))),
                () -> Map.of(generatePayment(), generateValue(next)),
                () -> new Envelope<>(generateValue(next)),
                () -> new Order(generateText(), generateDecimal(), generateMap(new HashMap<>(), next)),
                () -> generateMessage(next));
    }

    private Object generateLeaf() {
        Instant instant = Instant.ofEpochSecond(random.nextLong(-1L << 32, 1L << 33), random.nextInt(1_000_000_000));
        return choose(
                this::generateText,
                random::nextInt,
                random::nextLong,
                () -> (long) random.nextInt(10),
                () -> (short) random.nextInt(),
                () -> (byte) random.nextInt(),
                this::generateCharacter,
                random::nextBoolean,
                () -> Double.longBitsToDouble(random.nextLong()),
                () -> Float.intBitsToFloat(random.nextInt()),
                () -> choose(() -> -0.0, () -> 2.0, () -> Double.NaN, () -> Float.NEGATIVE_INFINITY),
                this::generateDecimal,
                () -> new BigInteger(random.nextInt(200), random),
                this::generateUuid,
                () -> generateText().getBytes(StandardCharsets.UTF_8),
                () -> random.longs(2).toArray(),
                () -> instant,
                () -> instant.atZone(ZoneId.of("Europe/Paris")),
                () -> instant.atOffset(ZoneOffset.ofHours(random.nextInt(-12, 12))),
                () -> LocalDateTime.ofInstant(instant, ZoneOffset.UTC),
                () -> Duration.ofNanos(random.nextLong()),
                () -> Date.from(instant),
                () -> Timestamp.from(instant),
                () -> new java.sql.Date(instant.toEpochMilli()),
                () -> new Time(instant.toEpochMilli()),
                () -> choose(() -> Locale.ROOT, () -> Locale.CANADA_FRENCH, () -> Currency.getInstance("EUR")),
                () -> choose(
                        () -> TimeUnit.DAYS,
                        () -> Colour.RED,
                        () -> EnumSet.of(DayOfWeek.MONDAY),
                        () -> EnumSet.noneOf(Colour.class)),
                () -> choose(() -> HttpStatus.NOT_FOUND, () -> HttpStatusCode.valueOf(599), () -> HttpMethod.PUT),
                () -> choose(() -> MediaType.APPLICATION_JSON, () -> MimeType.valueOf("text/plain;charset=UTF-8")),
                () -> choose(
                        () -> new File("relative"),
                        () -> URI.create("urn:a"),
                        () -> InetAddress.ofLiteral("127.0.0.1")),
                () -> choose(() -> Pattern.compile("a/b", Pattern.DOTALL), () -> TimeZone.getTimeZone("Asia/Tokyo")),
                () -> new AtomicInteger(random.nextInt()),
                () -> new Account(generateText(), random.nextLong()),
                () -> new SavingsAccount(generateText(), random.nextLong(), random.nextLong()),
                () -> new Purchase(generatePayment(), List.of(generatePayment())),
                this::generatePayment);
    }

    private Throwable generateFailure(int depth) {
        Throwable cause = new OutOfStockException(random.nextLong(), null);
        Throwable failure = new MessageHandlingException(generateMessage(depth), generateText(), cause);
        cause.setStackTrace(new StackTraceElement[0]);
        failure.setStackTrace(
                new StackTraceElement[] {new StackTraceElement("Orders", generateText(), null, random.nextInt(99))});
        return failure;
    }

    private Payment generatePayment() {
        return random.nextBoolean() ? new Card(generateText(), random.nextLong()) : new Cash(random.nextInt());
    }

    private BigDecimal generateDecimal() {
        return BigDecimal.valueOf(random.nextLong(-100_000, 100_000), random.nextInt(-5, 30));
    }

    private UUID generateUuid() {
        return new UUID(random.nextLong(), random.nextLong());
    }

    private char generateCharacter() {
        return CHARACTERS.charAt(random.nextInt(CHARACTERS.length()));
    }

    /** The result may have unpaired surrogates. */
    private String generateText() {
        StringBuilder text = new StringBuilder();
        for (int count = random.nextInt(6); count > 0; count--) {
            text.append(generateCharacter());
        }
        return text.toString();
    }

    /** Jackson cannot read an unpaired surrogate in a property name. */
    private String generateName() {
        return new String(generateText().getBytes(StandardCharsets.UTF_8), StandardCharsets.UTF_8);
    }

    private <C extends Collection<Object>> C generateElements(C elements, int depth) {
        for (int count = random.nextInt(4); count > 0; count--) {
            elements.add(generateValue(depth));
        }
        return elements;
    }

    private Map<String, Object> generateMap(Map<String, Object> map, int depth) {
        for (int count = random.nextInt(4); count > 0; count--) {
            map.put(generateName(), generateValue(depth));
        }
        return map;
    }

    private Object choose(Supplier<?>... alternatives) {
        return alternatives[random.nextInt(alternatives.length)].get();
    }
}
