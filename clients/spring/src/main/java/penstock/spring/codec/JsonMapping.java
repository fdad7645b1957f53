package penstock.spring.codec;

import java.lang.reflect.Field;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import tools.jackson.databind.json.JsonMapper;

/** A mapper, the trusted types, and the layouts of the application's classes under both. Thread-safe. */
final class JsonMapping implements RoundTripVerifier.Rules {
    private final JsonMapper mapper;
    private final TrustedTypes trustedTypes;
    private final Map<Class<?>, ObjectLayout> layouts = new ConcurrentHashMap<>();

    JsonMapping(JsonMapper mapper, TrustedTypes trustedTypes) {
        this.mapper = mapper;
        this.trustedTypes = trustedTypes;
    }

    JsonMapper getMapper() {
        return mapper;
    }

    TrustedTypes getTrustedTypes() {
        return trustedTypes;
    }

    ObjectLayout getLayout(Class<?> type) {
        ObjectLayout layout = layouts.get(type);
        return layout != null
                ? layout
                : layouts.computeIfAbsent(type, _ -> new ObjectLayout(type, mapper, trustedTypes));
    }

    @Override
    public boolean isExcluded(Class<?> type, Field field) {
        return getLayout(type).isExcluded(field);
    }

    @Override
    public boolean hasCustomFormat(Class<?> type) {
        return getLayout(type).hasCustomSerializer();
    }

    @Override
    public boolean preservesClosedClasses() {
        return false;
    }
}
