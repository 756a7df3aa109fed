/* A C module for Lua, as luaposix is one. It is not linked to Lua, so it needs the functions of the
 * program that loads it. They are declared here, so that the test needs no headers. */
#include <unistd.h>

typedef struct lua_State lua_State;
void lua_pushinteger(lua_State *lua, long long number);
void lua_pushcclosure(lua_State *lua, int (*function)(lua_State *), int upvalues);
long long luaL_checkinteger(lua_State *lua, int position);

static int uid_plus(lua_State *lua) {
    lua_pushinteger(lua, getuid() + luaL_checkinteger(lua, 1));
    return 1;
}

int luaopen_uid_plus(lua_State *lua) {
    lua_pushcclosure(lua, uid_plus, 0);
    return 1;
}
