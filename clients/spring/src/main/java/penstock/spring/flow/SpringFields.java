package penstock.spring.flow;

import java.util.ArrayList;
import java.util.List;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.store.MessageGroupQueue;
import org.springframework.messaging.MessageChannel;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.channel.PenstockChannelMessageStore;
import penstock.spring.store.PenstockMessageStore;

/** Accesses properties of Spring Integration's components that have no getter. A missing field fails the startup. */
final class SpringFields {
    private SpringFields() {}

    @SuppressWarnings("unchecked")
    static <T> T read(Object component, String fieldName) {
        return (T) new DirectFieldAccessor(component).getPropertyValue(fieldName);
    }

    static void write(Object component, String fieldName, Object value) {
        new DirectFieldAccessor(component).setPropertyValue(fieldName, value);
    }

    /** Returns a mutable copy of a list field, which may be null. */
    static <T> List<T> copyList(Object component, String fieldName) {
        List<T> list = read(component, fieldName);
        return list == null ? new ArrayList<>() : new ArrayList<>(list);
    }

    static Object unwrapProxy(Object bean) {
        Object target = bean == null ? null : AopProxyUtils.getSingletonTarget(bean);
        return target == null ? bean : unwrapProxy(target);
    }

    static boolean isStoredInPenstock(MessageChannel channel) {
        Object target = unwrapProxy(channel);
        if (target instanceof QueueChannel && read(target, "queue") instanceof MessageGroupQueue queue) {
            Object store = unwrapProxy(read(queue, "messageGroupStore"));
            return store instanceof PenstockChannelMessageStore || store instanceof PenstockMessageStore;
        }
        return target instanceof PenstockChannel;
    }
}
