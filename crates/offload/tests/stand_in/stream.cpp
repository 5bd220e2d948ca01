// Streams and events. Only cuStreamWaitEvent orders one stream after another: every stream, the
// null stream included, acts as if it were created with CU_STREAM_NON_BLOCKING.

#include <chrono>
#include <condition_variable>
#include <deque>
#include <set>
#include <thread>

#include "driver.h"

namespace {

using Clock = std::chrono::steady_clock;

class Stream;

// Every stream that has a worker, including destroyed ones that still have work queued.
auto& running = *new std::set<std::shared_ptr<Stream>>;

// A queue of operations and the worker that runs them. A position counts operations from the start.
class Stream {
public:
    Context* const context;

    static std::shared_ptr<Stream> start(Context* context) {
        std::shared_ptr<Stream> stream(new Stream(context));
        running.insert(stream);
        std::thread([stream] {
            Lock lock(driver_mutex);
            stream->work(lock);
            running.erase(stream);
        }).detach();
        return stream;
    }

    void push(Operation operation) {
        queue.push_back(std::move(operation));
        changed.notify_all();
    }

    // Lets the worker end once the queue is empty.
    void close() {
        closed = true;
        changed.notify_all();
    }

    uint64_t end() const { return finished + queue.size(); }
    bool reached(uint64_t position) const { return finished >= position; }

    Result wait(Lock& lock, uint64_t position) {
        changed.wait(lock, [&] { return reached(position); });
        return context->sticky_error;
    }

private:
    explicit Stream(Context* context) : context(context) {}

    void work(Lock& lock) {
        static const std::chrono::microseconds delay(setting("STAND_IN_DELAY_US", 0));
        for (;;) {
            changed.wait(lock, [&] { return closed || !queue.empty(); });
            if (queue.empty()) return;
            if (!context->sticky_error) {
                Operation operation = std::move(queue.front());
                lock.unlock();
                std::this_thread::sleep_for(delay);
                Result result = operation();
                lock.lock();
                if (!context->sticky_error) context->sticky_error = result;
            }
            queue.pop_front();
            finished++;
            changed.notify_all();
        }
    }

    std::deque<Operation> queue;
    std::condition_variable changed;
    uint64_t finished = 0;
    bool closed = false;
};

// One call of cuEventRecord.
struct Record {
    std::shared_ptr<Stream> stream;
    uint64_t position;
    Clock::time_point time;

    bool done() const { return stream->reached(position); }
};

struct Event {
    Context* context;
    bool timed;
    std::shared_ptr<Record> latest;
};

auto& streams = *new Handles<Stream>;
auto& null_streams = *new std::map<Context*, void*>;
auto& events = *new Handles<Event>;

std::shared_ptr<Stream> find_stream(void* handle) {
    constexpr uintptr_t CU_STREAM_LEGACY = 1;
    if (uintptr_t(handle) <= CU_STREAM_LEGACY) {
        void*& null_stream = null_streams[current_context()];
        if (!streams.find(null_stream)) null_stream = streams.add(Stream::start(current_context()));
        handle = null_stream;
    }
    auto stream = streams.find(handle);
    return stream && stream->context == current_context() ? stream : nullptr;
}

}  // namespace

Result enqueue(void* handle, Operation operation) {
    auto stream = find_stream(handle);
    REQUIRE(stream, INVALID_HANDLE);
    stream->push(std::move(operation));
    return SUCCESS;
}

Result wait_for_stream(Lock& lock, void* handle) {
    auto stream = find_stream(handle);
    return stream ? stream->wait(lock, stream->end()) : INVALID_HANDLE;
}

Result wait_for_context(Lock& lock, Context* context) {
    std::map<std::shared_ptr<Stream>, uint64_t> ends;
    for (auto& stream : running)
        if (stream->context == context) ends[stream] = stream->end();
    for (auto& [stream, end] : ends) stream->wait(lock, end);
    return context->sticky_error;
}

void destroy_streams_and_events(Context* context) {
    for (auto& stream : running)
        if (stream->context == context) stream->close();
    streams.remove_if([&](Stream& stream) { return stream.context == context; });
    events.remove_if([&](Event& event) { return event.context == context; });
}

EXPORT Result cuStreamCreate(void** out, unsigned flags) {
    enum { NON_BLOCKING = 1 };
    NEED_CONTEXT();
    REQUIRE(out && flags <= NON_BLOCKING, INVALID_VALUE);
    return store(out, streams.add(Stream::start(current_context())));
}

EXPORT Result cuStreamDestroy_v2(void* handle) {
    NEED_CONTEXT();
    auto stream = streams.find(handle);
    REQUIRE(stream, INVALID_HANDLE);
    stream->close();
    streams.remove(handle);
    return SUCCESS;
}

EXPORT Result cuStreamSynchronize(void* stream) {
    NEED_CONTEXT();
    return wait_for_stream(lock, stream);
}

EXPORT Result cuStreamQuery(void* handle) {
    NEED_CONTEXT();
    auto stream = find_stream(handle);
    REQUIRE(stream, INVALID_HANDLE);
    return stream->reached(stream->end()) ? SUCCESS : NOT_READY;
}

EXPORT Result cuStreamWaitEvent(void* stream, void* handle, unsigned flags) {
    NEED_CONTEXT();
    auto event = events.find(handle);
    REQUIRE(event, INVALID_HANDLE);
    REQUIRE(flags == 0, INVALID_VALUE);
    return enqueue(stream, [record = event->latest] {
        Lock lock(driver_mutex);
        if (record) record->stream->wait(lock, record->position);
        return SUCCESS;
    });
}

EXPORT Result cuEventCreate(void** out, unsigned flags) {
    enum { BLOCKING_SYNC = 1, DISABLE_TIMING = 2, INTERPROCESS = 4 };
    NEED_CONTEXT();
    bool timed = !(flags & DISABLE_TIMING);
    REQUIRE(out && !(flags & ~(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS)), INVALID_VALUE);
    REQUIRE(!(timed && flags & INTERPROCESS), INVALID_VALUE);
    return store(out, events.add(std::make_shared<Event>(Event{current_context(), timed, {}})));
}

EXPORT Result cuEventDestroy_v2(void* handle) {
    NEED_INIT();
    auto event = events.find(handle);
    REQUIRE(event, INVALID_HANDLE);
    events.remove(handle);
    return event->context->sticky_error;
}

EXPORT Result cuEventRecord(void* handle, void* stream_handle) {
    NEED_CONTEXT();
    auto event = events.find(handle);
    auto stream = find_stream(stream_handle);
    REQUIRE(event && stream && event->context == stream->context, INVALID_HANDLE);
    event->latest = std::make_shared<Record>(Record{stream, stream->end() + 1, {}});
    stream->push([record = event->latest] { return store(&record->time, Clock::now()); });
    return SUCCESS;
}

EXPORT Result cuEventQuery(void* handle) {
    NEED_INIT();
    auto event = events.find(handle);
    REQUIRE(event, INVALID_HANDLE);
    TRY(event->context->sticky_error);
    return !event->latest || event->latest->done() ? SUCCESS : NOT_READY;
}

EXPORT Result cuEventSynchronize(void* handle) {
    NEED_INIT();
    auto event = events.find(handle);
    REQUIRE(event, INVALID_HANDLE);
    if (auto record = event->latest) record->stream->wait(lock, record->position);
    return event->context->sticky_error;
}

EXPORT Result cuEventElapsedTime(float* milliseconds, void* start_handle, void* end_handle) {
    NEED_INIT();
    auto start = events.find(start_handle), end = events.find(end_handle);
    REQUIRE(start && end && start->context == end->context, INVALID_HANDLE);
    TRY(start->context->sticky_error);
    REQUIRE(start->timed && end->timed && start->latest && end->latest, INVALID_HANDLE);
    REQUIRE(start->latest->done() && end->latest->done(), NOT_READY);
    std::chrono::duration<float, std::milli> elapsed = end->latest->time - start->latest->time;
    return store(milliseconds, elapsed.count());
}
