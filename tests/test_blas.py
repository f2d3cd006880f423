import threading

from threadpoolctl import threadpool_info, threadpool_limits

from swjax.blas import one_blas_thread


def fewest_threads():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_callers_that_overlap_leave_the_threads_as_they_were():
    entered, may_leave = threading.Event(), threading.Event()

    def second_caller():
        with one_blas_thread():
            entered.set()
            may_leave.wait()

    with threadpool_limits(2, user_api="blas"):
        second = threading.Thread(target=second_caller)
        with one_blas_thread():
            second.start()
            entered.wait()
            inside = fewest_threads()
        may_leave.set()
        second.join()
        assert (inside, fewest_threads()) == (1, 2)
