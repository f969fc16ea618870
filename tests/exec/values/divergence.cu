// How often a warp runs each access shows where its lanes rejoin. `divergence.txt` has the hardware's counts.
#include "cases.cuh"

#define START() unsigned x = noise(T), sum = 0, *in = reinterpret_cast<unsigned*>(scratch) + T, *marks = in + 32768
#define ROLLED _Pragma("unroll 1")
#define READ(n) in[THREADS * (n)]
#define MARK(n) (marks[THREADS * (n)] = sum)
#define WORK(n) for (int k = 0; k < 6; k++) sum = sum * 3 + READ(n + k)

KERNEL(uneven_loops) {
    START();
    ROLLED for (unsigned i = 0; i < x % 7; i++) {
        ROLLED for (unsigned j = 0; j < (x >> i) % 5; j++) sum += READ(i + j);
        MARK(i);
    }
    KEEP(EXACT, sum);
}
KERNEL(loop_with_continue) {
    START();
    ROLLED for (unsigned i = 0; i < 20; i++) {
        if (READ(i) + (x >> i) % 3 == 0) continue;
        WORK(i);
        if ((x >> i) % 5 == 0) continue;
        MARK(i);
    }
    KEEP(EXACT, sum);
}
KERNEL(work_before_break) {
    START();
    ROLLED for (unsigned i = 0; i < 20; i++) {
        if (READ(i) + x % 29 == i) {
            WORK(i);
            MARK(i);
            break;
        }
        sum += i;
    }
    KEEP(EXACT, sum + READ(40));
}
KERNEL(work_before_return) {
    START();
    ROLLED for (unsigned i = 0; i < 20; i++) {
        if (READ(i) + x % 29 == i) {
            WORK(i);
            MARK(i);
            return;
        }
        sum += i;
    }
    KEEP(EXACT, sum + READ(40));
}
KERNEL(work_on_both_exits) {
    START();
    ROLLED for (unsigned i = 0;; i++) {
        if (i >= x % 11) {
            WORK(50);
            break;
        }
        if (READ(i) + x % 13 == i) {
            MARK(i), MARK(i + 30);
            break;
        }
    }
    KEEP(EXACT, sum + READ(40));
}
KERNEL(return_inside_branch) {
    START();
    if (x % 2) {
        if (READ(0) + x % 3 == 0) return;
        WORK(1);
    } else {
        MARK(1);
    }
    WORK(10);
    KEEP(EXACT, sum);
}
KERNEL(short_circuit) {
    START();
    if (READ(0) + x % 3 == 0 || READ(1) + x % 5 == 0 && READ(2) == 0) {
        WORK(3);
        MARK(0);
    }
    KEEP(EXACT, sum + READ(40));
}
KERNEL(cases_fall_through) {
    START();
    switch (x % 5) {
        case 0: WORK(0);
        case 1: MARK(1); WORK(10); break;
        case 2: WORK(20);
        case 3: MARK(2);
    }
    KEEP(EXACT, sum + READ(40));
}
KERNEL(binary_search) {
    START();
    for (int low = 0, high = 100; low <= high;) {
        int middle = (low + high) / 2, value = READ(middle) + 2 * middle;
        if (value == x % 200) {
            MARK(middle);
            break;
        }
        if (value < x % 200) low = middle + 1;
        else high = middle - 1;
    }
    KEEP(EXACT, READ(101));
}
KERNEL(search_in_nested_loops) {
    START();
    ROLLED for (unsigned i = 0; i < 5; i++) {
        ROLLED for (unsigned j = 0; j < 6; j++) {
            if (READ(j) + (x >> i) % 9 == j) {
                WORK(i);
                MARK(j);
                break;
            }
        }
        sum += READ(30 + i);
    }
    KEEP(EXACT, sum);
}
KERNEL(store_before_return) {
    START();
    ROLLED for (unsigned i = 0; i < 20; i++) {
        if (READ(i) + x % 29 == i) {
            MARK(i);
            return;
        }
    }
    KEEP(EXACT, READ(40));
}
