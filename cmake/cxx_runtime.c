/* The one function that conda's oneDNN takes from a libstdc++ later than GCC 12's. The library made
 * of this file also names the versions that oneDNN asks for, and links the system's libstdc++, in
 * which the loader then finds every other symbol. A second libstdc++ in the process would share
 * some of its locale's state with the first. */

void* begin_catch(void* exception) __asm__("__cxa_begin_catch");
void terminate(void) __asm__("_ZSt9terminatev");
__attribute__((visibility("default"))) void call_terminate(void* exception) __asm__(
    "__cxa_call_terminate");

/* Called when an exception leaves a noexcept function. */
void call_terminate(void* exception) {
  if (exception) begin_catch(exception);
  terminate();
}
