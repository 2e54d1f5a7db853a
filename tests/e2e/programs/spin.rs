// Spins in a generic method of a trait.
trait Work {
    fn hot_spin(&mut self);
}

struct Job<T>(T, u64);

impl<T> Work for Job<T> {
    #[inline(never)]
    fn hot_spin(&mut self) {
        for i in 0..3_000_000 {
            unsafe { std::ptr::write_volatile(&mut self.1, i) };
        }
    }
}

fn main() {
    loop {
        Job(1u8, 0).hot_spin();
    }
}
