import java.util.HashMap;

/** Keeps the JVM busy, mostly in one method. */
public class Work {
    static long hotLoop(long seed) {
        for (int i = 0; i < 300000; i++) seed = (seed * 31 + i) % 1000003;
        return seed;
    }

    public static void main(String[] arguments) {
        for (long seed = 1; ; ) {
            var rows = new HashMap<String, Long>();
            for (int id = 0; id < 2000; id++) rows.put("row " + id * seed, seed);
            seed = hotLoop(rows.size() + seed);
        }
    }
}
