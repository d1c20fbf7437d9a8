#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
float2 f16tof32_0(uint2 value_0)
{
    thread float2 result_0;
    int i_0 = int(0);
    for(;;)
    {
        if(i_0 < int(2))
        {
        }
        else
        {
            break;
        }
        result_0[i_0] = (as_type<half>((ushort)((value_0[i_0]))));
        i_0 = i_0 + int(1);
    }
    return result_0;
}
struct Tile_0
{
    int cache_head_0;
    int first_head_0;
    int heads_0;
    int first_0;
    int count_0;
    int first_row_0;
    int first_position_0;
    int table_0;
};
Tile_0 Tile_x24init_0(int cache_head_1, int first_head_1, int heads_1, int first_1, int count_1, int first_row_1, int first_position_1, int table_1)
{
    thread Tile_0 _S1;
    (&_S1)->cache_head_0 = cache_head_1;
    (&_S1)->first_head_0 = first_head_1;
    (&_S1)->heads_0 = heads_1;
    (&_S1)->first_0 = first_1;
    (&_S1)->count_0 = count_1;
    (&_S1)->first_row_0 = first_row_1;
    (&_S1)->first_position_0 = first_position_1;
    (&_S1)->table_0 = table_1;
    return _S1;
}
int Tile_token_0(const Tile_0 thread* this_0, int query_0)
{
    int _S2 = (this_0->first_0 + query_0) / this_0->heads_0;
    return _S2;
}
int Tile_position_0(const Tile_0 thread* this_1, int query_1)
{
    int _S3 = this_1->first_position_0;
    int _S4 = Tile_token_0(this_1, query_1);
    return _S3 + _S4;
}
int first_visible_0(int position_0, int window_0)
{
    int _S5;
    if(window_0 > int(0))
    {
        _S5 = max(position_0 + int(1) - window_0, int(0));
    }
    else
    {
        _S5 = int(0);
    }
    return _S5;
}
int parts_of_0(int total_0, int size_0)
{
    int _S6 = (total_0 + size_0 - int(1)) / size_0;
    return _S6;
}
struct RowInfo_0
{
    int position_1;
    array<int, int(2)> tables_0;
    int source_0;
    int token_0;
};
struct SnapshotInfo_0
{
    int tokens_0;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_2;
    int tokens_1;
    int position_2;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_2;
};
struct KvSplit_0
{
    int row_0;
    int position_3;
    int table_2;
    int split_0;
    int first_2;
    int count_3;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_2;
};
struct QueryRun_0
{
    int first_row_3;
    int tokens_2;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_2;
};
struct Batch_0
{
    int count_4;
    int top_k_0;
    RowInfo_0 device* rows_0;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct Queries_0
{
    ushort device* data_0;
    int heads_2;
};
struct CacheArgs_0
{
    long offset_0;
    int head_bytes_0;
    int width_0;
    int blocks_0;
    bool bytes_0;
    bool latent_0;
};
struct Rows_0
{
    float device* data_1;
    long stride_0;
};
struct Inputs_0
{
    ulong data_2;
    int first_column_0;
    int columns_0;
    bool halves_0;
    int heads_3;
};
struct Output_0
{
    Rows_0 rows_1;
    Inputs_0 inputs_0;
};
struct AttentionArgs_0
{
    Batch_0 device* batch_0;
    int table_3;
    int window_1;
    int group_0;
    Queries_0 queries_0;
    float score_cap_0;
    float device* sinks_0;
    CacheArgs_0 keys_0;
    CacheArgs_0 values_0;
    float device* partial_0;
    int device* arrivals_0;
    Output_0 out_0;
};
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
    array<array<uint4, int(80)>, int(16)> threadgroup* queries_1;
    uint _S7;
    array<array<float, int(16)>, int(16)> threadgroup* subgroup_tops_0;
    uint _S8;
    array<array<float, int(64)>, int(16)> threadgroup* weights_0;
};
bool find_work_0(AttentionArgs_0 device* args_0, int3 block_0, int index_0, Tile_0 thread* tile_0, int2 thread* splits_1, KernelContext_0 thread* kernelContext_0)
{
    *tile_0 = Tile_x24init_0(int(0), int(0), int(0), int(0), int(0), int(0), int(0), int(0));
    *splits_1 = int2(int(0)) ;
    int group_1 = args_0->group_0;
    if((kernelContext_0->constants_0->variant_0) == int(0))
    {
        int _S9 = block_0.x;
        bool _S10;
        if(index_0 > _S9)
        {
            _S10 = true;
        }
        else
        {
            _S10 = (block_0.y) >= ((&args_0->batch_0->runs_0)->count_2);
        }
        if(_S10)
        {
            return false;
        }
        QueryRun_0 device* _S11 = (&args_0->batch_0->runs_0)->at_0 + block_0.y;
        QueryRun_0 run_0 = *_S11;
        RowInfo_0 device* info_0 = args_0->batch_0->rows_0 + (*_S11).first_row_3;
        int head_tiles_0 = int(64) * group_1 / int(16);
        int cache_head_2 = _S9 / head_tiles_0;
        int _S12 = _S9 % head_tiles_0;
        int first_3 = _S12 * int(16);
        Tile_0 _S13 = Tile_x24init_0(cache_head_2, cache_head_2 * group_1, group_1, first_3, min(run_0.tokens_2 * group_1 - first_3, int(16)), run_0.first_row_3, info_0->position_1, info_0->tables_0[args_0->table_3]);
        *tile_0 = _S13;
        thread Tile_0 _S14 = _S13;
        int _S15 = Tile_position_0(&_S14, int(0));
        int _S16 = first_visible_0(_S15, args_0->window_1);
        int _S17 = tile_0->count_0 - int(1);
        thread Tile_0 _S18 = _S13;
        int _S19 = Tile_position_0(&_S18, _S17);
        int2 _S20 = int2(_S16, _S19) / int2(int(512)) ;
        *splits_1 = _S20;
        if((tile_0->count_0) > int(0))
        {
            _S10 = (tile_0->first_head_0) < ((&args_0->queries_0)->heads_2);
        }
        else
        {
            _S10 = false;
        }
        return _S10;
    }
    if(index_0 >= ((&args_0->batch_0->splits_0[args_0->table_3])->count_2))
    {
        return false;
    }
    KvSplit_0 split_1 = *((&args_0->batch_0->splits_0[args_0->table_3])->at_0 + index_0);
    int group_tiles_0 = parts_of_0(group_1, int(8));
    int _S21 = block_0.y;
    int cache_head_3 = _S21 / group_tiles_0;
    int _S22 = _S21 % group_tiles_0;
    int first_4 = _S22 * int(8);
    *tile_0 = Tile_x24init_0(cache_head_3, cache_head_3 * group_1, group_1, first_4, min(group_1 - first_4, int(8)), split_1.row_0, split_1.position_3, split_1.table_2);
    int2 _S23;
    if((kernelContext_0->constants_0->variant_0) == int(1))
    {
        _S23 = int2(split_1.split_0) ;
    }
    else
    {
        int _S24;
        if(index_0 == (split_1.first_2))
        {
            _S24 = split_1.count_3 - int(1);
        }
        else
        {
            _S24 = int(-1);
        }
        _S23 = int2(int(0), _S24);
    }
    *splits_1 = _S23;
    return true;
}
struct Partial_0
{
    float largest_0;
    float total_1;
    float2 sums_0;
};
Partial_0 Partial_x24init_0(float largest_1, float total_2, float2 sums_1)
{
    thread Partial_0 _S25;
    (&_S25)->largest_0 = largest_1;
    (&_S25)->total_1 = total_2;
    (&_S25)->sums_0 = sums_1;
    return _S25;
}
int Tile_head_0(const Tile_0 thread* this_2, int query_2)
{
    int _S26 = this_2->first_head_0;
    int _S27 = (this_2->first_0 + query_2) % this_2->heads_0;
    return _S26 + _S27;
}
struct Worker_0
{
    AttentionArgs_0 device* args_1;
    Tile_0 tile_1;
    int warp_0;
    int lane_0;
    int feature_0;
    bool has_features_0;
};
void Worker_load_queries_0(const Worker_0 thread* this_3, KernelContext_0 thread* kernelContext_1)
{
    AttentionArgs_0 device* _S28 = this_3->args_1;
    int _S29 = (&this_3->args_1->keys_0)->blocks_0 * int(4);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    int q_0 = this_3->warp_0;
    for(;;)
    {
        if(q_0 < ((&this_3->tile_1)->count_0))
        {
        }
        else
        {
            break;
        }
        packed_uint4 device* _S30 = (packed_uint4 device*)((ulong)((&_S28->queries_0)->data_0));
        int _S31 = (&this_3->tile_1)->first_row_0;
        int _S32 = Tile_token_0(&this_3->tile_1, q_0);
        int _S33 = (_S31 + _S32) * (&_S28->queries_0)->heads_2;
        int _S34 = Tile_head_0(&this_3->tile_1, q_0);
        packed_uint4 device* _S35 = _S30 + (_S33 + _S34) * _S29;
        int octet_0 = this_3->lane_0;
        for(;;)
        {
            if(octet_0 < _S29)
            {
            }
            else
            {
                break;
            }
            (*kernelContext_1->queries_1)[q_0][octet_0] = uint4(*(_S35 + octet_0)) ;
            octet_0 = octet_0 + int(64);
        }
        q_0 = q_0 + int(4);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}
struct CachedHead_0
{
    ulong start_0;
    int blocks_1;
    bool bytes_1;
    bool is_keys_0;
};
CachedHead_0 CachedHead_x24init_0(CacheArgs_0 device* cache_0, bool keys_1, ulong page_0, int head_0)
{
    thread CachedHead_0 _S36;
    (&_S36)->start_0 = page_0 + ulong(cache_0->offset_0 + long(head_0 * cache_0->head_bytes_0));
    (&_S36)->blocks_1 = cache_0->blocks_0;
    (&_S36)->bytes_1 = cache_0->bytes_0;
    (&_S36)->is_keys_0 = keys_1;
    return _S36;
}
ulong CachedHead_octet_at_0(const CachedHead_0 thread* this_4, int position_4, int octet_1)
{
    int index_1;
    if(this_4->is_keys_0)
    {
        index_1 = octet_1 * int(64) + position_4;
    }
    else
    {
        index_1 = position_4 * this_4->blocks_1 * int(4) + octet_1;
    }
    ulong _S37 = this_4->start_0;
    int _S38;
    if(this_4->bytes_1)
    {
        _S38 = int(8);
    }
    else
    {
        _S38 = int(16);
    }
    return _S37 + ulong(index_1 * _S38);
}
int4 from_bytes_0(uint word_0)
{
    return int4(int(word_0 << 24U), int(word_0 << 16U), int(word_0 << 8U), int(word_0)) >> (uint4(24U) );
}
ushort device* CachedHead_scale_at_0(const CachedHead_0 thread* this_5, int position_5, int octet_2)
{
    return (ushort device*)(this_5->start_0 + ulong(this_5->blocks_1 * int(32) * int(64))) + (octet_2 / int(4) * int(64) + position_5);
}
float2 from_halves_0(uint word_1)
{
    return f16tof32_0(uint2(word_1 & 65535U, word_1 >> 16U));
}
float CachedHead_scale_0(const CachedHead_0 thread* this_6, int position_6, int octet_3)
{
    ushort device* _S39 = CachedHead_scale_at_0(this_6, position_6, octet_3);
    return from_halves_0(uint(*_S39)).x;
}
void CachedHead_load_octet_0(const CachedHead_0 thread* this_7, int position_7, int octet_4, float4 thread* early_0, float4 thread* late_0)
{
    if(this_7->bytes_1)
    {
        ulong _S40 = CachedHead_octet_at_0(this_7, position_7, octet_4);
        uint2 codes_0 = ((*(uint2 device*)((_S40))));
        float4 _S41 = float4(from_bytes_0(codes_0.x));
        float _S42 = CachedHead_scale_0(this_7, position_7, octet_4);
        *early_0 = _S41 * float4(_S42) ;
        float4 _S43 = float4(from_bytes_0(codes_0.y));
        float _S44 = CachedHead_scale_0(this_7, position_7, octet_4);
        *late_0 = _S43 * float4(_S44) ;
    }
    else
    {
        ulong _S45 = CachedHead_octet_at_0(this_7, position_7, octet_4);
        uint4 halves_1 = ((*(uint4 device*)((_S45))));
        *early_0 = float4(from_halves_0(halves_1.x), from_halves_0(halves_1.y));
        *late_0 = float4(from_halves_0(halves_1.z), from_halves_0(halves_1.w));
    }
    return;
}
int Worker_query_0(const Worker_0 thread* this_8, int own_0)
{
    return this_8->warp_0 + own_0 * int(4);
}
float4 Worker_scores_of_0(const Worker_0 thread* this_9, const CachedHead_0 thread* keys_2, KernelContext_0 thread* kernelContext_2)
{
    thread float4 scores_0 = float4(int4(int(0)) );
    int octet_5 = int(0);
    for(;;)
    {
        if(octet_5 < (keys_2->blocks_1 * int(4)))
        {
        }
        else
        {
            break;
        }
        thread array<float4, int(2)> key_0;
        CachedHead_load_octet_0(keys_2, this_9->lane_0, octet_5, &key_0[int(0)], &key_0[int(1)]);
        int own_1 = int(0);
        for(;;)
        {
            if(own_1 < int(4))
            {
            }
            else
            {
                break;
            }
            int _S46 = Worker_query_0(this_9, own_1);
            if(_S46 < ((&this_9->tile_1)->count_0))
            {
                uint4 _S47 = (*kernelContext_2->queries_1)[_S46][octet_5];
                int i_1 = int(0);
                for(;;)
                {
                    if(i_1 < int(4))
                    {
                    }
                    else
                    {
                        break;
                    }
                    float2 pair_0 = from_halves_0(_S47[i_1]);
                    int _S48 = i_1 % int(2) * int(2);
                    scores_0[own_1] = fma(pair_0.y, key_0[i_1 / int(2)][_S48 + int(1)], fma(pair_0.x, key_0[i_1 / int(2)][_S48], scores_0[own_1]));
                    i_1 = i_1 + int(1);
                }
            }
            own_1 = own_1 + int(1);
        }
        octet_5 = octet_5 + int(1);
    }
    return scores_0;
}
float sigmoid_0(float x_0)
{
    float _S49;
    if(x_0 < -80.0f)
    {
        _S49 = -80.0f;
    }
    else
    {
        _S49 = x_0;
    }
    return 1.0f / (1.0f + exp2(-1.4426950216293335f * _S49));
}
float soft_cap_0(float x_1, float limit_0)
{
    return limit_0 * (2.0f * sigmoid_0(2.0f * x_1 / limit_0) - 1.0f);
}
float fade_0(float score_0, float top_0)
{
    float _S50;
    if(score_0 == top_0)
    {
        _S50 = 1.0f;
    }
    else
    {
        float _S51 = score_0 - top_0;
        if(_S51 < -120.0f)
        {
            _S50 = 0.0f;
        }
        else
        {
            _S50 = exp2(_S51);
        }
    }
    return _S50;
}
void Worker_weigh_0(const Worker_0 thread* this_10, float4 scores_1, int position_8, array<Partial_0, int(4)> thread* split_2, KernelContext_0 thread* kernelContext_3)
{
    thread float4 _S52 = scores_1;
    int own_2 = int(0);
    for(;;)
    {
        if(own_2 < int(4))
        {
        }
        else
        {
            break;
        }
        int _S53 = Worker_query_0(this_10, own_2);
        int _S54 = Tile_position_0(&this_10->tile_1, _S53);
        AttentionArgs_0 device* _S55 = this_10->args_1;
        if((this_10->args_1->score_cap_0) != 0.0f)
        {
            _S52[own_2] = soft_cap_0(_S52[own_2], this_10->args_1->score_cap_0 * 1.4426950216293335f);
        }
        bool _S56;
        if(position_8 > _S54)
        {
            _S56 = true;
        }
        else
        {
            _S56 = position_8 < (first_visible_0(_S54, _S55->window_1));
        }
        if(_S56)
        {
            _S52[own_2] = -3.00000000549775576e+38f;
        }
        float top_1 = simd_max(_S52[own_2]);
        if((kernelContext_3->_S7) == 0U)
        {
            uint _S57 = uint(this_10->lane_0) / kernelContext_3->_S8;
            (*kernelContext_3->subgroup_tops_0)[_S53][_S57] = top_1;
        }
        own_2 = own_2 + int(1);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    own_2 = int(0);
    for(;;)
    {
        if(own_2 < int(4))
        {
        }
        else
        {
            break;
        }
        float top_2 = (&(*split_2)[own_2])->largest_0;
        int i_2 = int(0);
        for(;;)
        {
            uint _S58 = uint(i_2);
            uint _S59 = 64U / kernelContext_3->_S8;
            if(_S58 < _S59)
            {
            }
            else
            {
                break;
            }
            int _S60 = Worker_query_0(this_10, own_2);
            float _S61 = max(top_2, (*kernelContext_3->subgroup_tops_0)[_S60][i_2]);
            int i_3 = i_2 + int(1);
            top_2 = _S61;
            i_2 = i_3;
        }
        int _S62 = Worker_query_0(this_10, own_2);
        float _S63;
        if((_S52[own_2]) == -3.00000000549775576e+38f)
        {
            _S63 = 0.0f;
        }
        else
        {
            _S63 = fade_0(_S52[own_2], top_2);
        }
        (*kernelContext_3->weights_0)[_S62][this_10->lane_0] = _S63;
        float factor_0 = fade_0((&(*split_2)[own_2])->largest_0, top_2);
        (*split_2)[own_2] = Partial_x24init_0(top_2, (&(*split_2)[own_2])->total_1 * factor_0, (&(*split_2)[own_2])->sums_0 * float2(factor_0) );
        own_2 = own_2 + int(1);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}
uint load_word_0(ulong address_0)
{
    return *(uint device*)address_0;
}
float2 CachedHead_load_pair_0(const CachedHead_0 thread* this_11, int position_9, int feature_1)
{
    ulong _S64 = CachedHead_octet_at_0(this_11, position_9, feature_1 / int(8));
    if(!this_11->bytes_1)
    {
        return from_halves_0(load_word_0(_S64 + ulong(feature_1 % int(8) * int(2))));
    }
    float2 _S65 = float2(from_bytes_0(uint(*(ushort device*)(_S64 + ulong(feature_1 % int(8))))).xy);
    float _S66 = CachedHead_scale_0(this_11, position_9, feature_1 / int(8));
    return _S65 * float2(_S66) ;
}
void Worker_add_split_0(const Worker_0 thread* this_12, int index_2, array<Partial_0, int(4)> thread* split_3, KernelContext_0 thread* kernelContext_4)
{
    int _S67 = (&this_12->tile_1)->count_0;
    int _S68 = Tile_position_0(&this_12->tile_1, (&this_12->tile_1)->count_0 - int(1));
    int _S69 = min((index_2 + int(1)) * int(8), _S68 / int(64) + int(1));
    AttentionArgs_0 device* _S70 = this_12->args_1;
    bool _S71 = (&this_12->args_1->keys_0)->latent_0;
    int _S72 = index_2 * int(8);
    int _S73 = Tile_position_0(&this_12->tile_1, int(0));
    int page_1 = max(_S72, first_visible_0(_S73, this_12->args_1->window_1) / int(64));
    for(;;)
    {
        if(page_1 < _S69)
        {
        }
        else
        {
            break;
        }
        ulong device* _S74 = _S70->batch_0->pages_0 + ((&this_12->tile_1)->table_0 + page_1);
        ulong address_1 = *_S74;
        int _S75 = page_1 * int(64);
        int _S76 = min(_S68 + int(1) - _S75, int(64));
        int _S77 = (&this_12->tile_1)->cache_head_0;
        CachedHead_0 keys_3 = CachedHead_x24init_0(&this_12->args_1->keys_0, true, *_S74, (&this_12->tile_1)->cache_head_0);
        int _S78 = this_12->lane_0;
        bool _S79;
        if((this_12->lane_0) < _S76)
        {
            _S79 = (this_12->warp_0) < _S67;
        }
        else
        {
            _S79 = false;
        }
        float4 _S80;
        if(_S79)
        {
            thread CachedHead_0 _S81 = keys_3;
            float4 _S82 = Worker_scores_of_0(this_12, &_S81, kernelContext_4);
            _S80 = _S82;
        }
        else
        {
            _S80 = float4(int4(int(0)) );
        }
        Worker_weigh_0(this_12, _S80, _S75 + _S78, split_3, kernelContext_4);
        CacheArgs_0 device* _S83;
        if(_S71)
        {
            _S83 = &this_12->args_1->keys_0;
        }
        else
        {
            _S83 = &_S70->values_0;
        }
        CachedHead_0 _S84 = CachedHead_x24init_0(_S83, _S71, address_1, _S77);
        int position_10 = int(0);
        for(;;)
        {
            bool _S85;
            if(this_12->has_features_0)
            {
                _S85 = (this_12->warp_0) < _S67;
            }
            else
            {
                _S85 = false;
            }
            int _S86;
            if(_S85)
            {
                _S86 = _S76;
            }
            else
            {
                _S86 = int(0);
            }
            if(position_10 < _S86)
            {
            }
            else
            {
                break;
            }
            thread CachedHead_0 _S87 = _S84;
            float2 _S88 = CachedHead_load_pair_0(&_S87, position_10, this_12->feature_0);
            int own_3 = int(0);
            for(;;)
            {
                if(own_3 < int(4))
                {
                }
                else
                {
                    break;
                }
                int _S89 = Worker_query_0(this_12, own_3);
                float weight_0 = (*kernelContext_4->weights_0)[_S89][position_10];
                (&(*split_3)[own_3])->total_1 = (&(*split_3)[own_3])->total_1 + (*kernelContext_4->weights_0)[_S89][position_10];
                (&(*split_3)[own_3])->sums_0 = fma(float2(weight_0) , _S88, (&(*split_3)[own_3])->sums_0);
                own_3 = own_3 + int(1);
            }
            position_10 = position_10 + int(1);
        }
        page_1 = page_1 + int(1);
    }
    return;
}
float device* Worker_partial_of_0(const Worker_0 thread* this_13, int entry_0, int query_3, int slice_1, KernelContext_0 thread* kernelContext_5)
{
    int _S90 = entry_0 * (&this_13->args_1->queries_0)->heads_2;
    int _S91 = Tile_head_0(&this_13->tile_1, query_3);
    return this_13->args_1->partial_0 + long((_S90 + _S91) * kernelContext_5->constants_0->grid_z_0 + slice_1) * long(kernelContext_5->constants_0->slice_0 + int(4));
}
void Partial_merge_0(Partial_0 thread* this_14, const Partial_0 thread* later_0)
{
    float _S92 = max(this_14->largest_0, later_0->largest_0);
    float _S93 = fade_0(this_14->largest_0, _S92);
    float _S94 = fade_0(later_0->largest_0, _S92);
    this_14->largest_0 = _S92;
    this_14->total_1 = this_14->total_1 * _S93 + later_0->total_1 * _S94;
    this_14->sums_0 = this_14->sums_0 * float2(_S93)  + later_0->sums_0 * float2(_S94) ;
    return;
}
float device* row_of_0(const Rows_0 thread* rows_2, int row_1)
{
    return rows_2->data_1 + long(row_1) * rows_2->stride_0;
}
void Worker_finish_0(const Worker_0 thread* this_15, int query_4, const Partial_0 thread* merged_0)
{
    thread Partial_0 all_0 = *merged_0;
    int _S95 = Tile_head_0(&this_15->tile_1, query_4);
    AttentionArgs_0 device* _S96 = this_15->args_1;
    if((this_15->args_1->sinks_0) != nullptr)
    {
        thread Partial_0 _S97 = Partial_x24init_0(*(this_15->args_1->sinks_0 + _S95) * 1.4426950216293335f, 1.0f, float2(int2(int(0)) ));
        Partial_merge_0(&all_0, &_S97);
    }
    Rows_0 _S98 = (&_S96->out_0)->rows_1;
    int _S99 = (&this_15->tile_1)->first_row_0;
    int _S100 = Tile_token_0(&this_15->tile_1, query_4);
    int _S101 = _S99 + _S100;
    thread Rows_0 _S102 = _S98;
    float device* _S103 = row_of_0(&_S102, _S101);
    int _S104 = this_15->feature_0;
    float device* place_0 = _S103 + (_S95 * (&_S96->values_0)->width_0 + this_15->feature_0);
    *(place_0 + int(0)) = (&all_0)->sums_0.x / (&all_0)->total_1;
    if((_S104 + int(1)) < ((&_S96->values_0)->width_0))
    {
        *(place_0 + int(1)) = (&all_0)->sums_0.y / (&all_0)->total_1;
    }
    return;
}
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_1 [[threadgroup_position_in_grid]], uint _builtinWaveLaneIndex_0 [[thread_index_in_simdgroup]], uint _builtinWaveLaneCount_0 [[threads_per_simdgroup]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_6;
    (&kernelContext_6)->constants_0 = constants_1;
    threadgroup array<array<uint4, int(80)>, int(16)> queries_2;
    (&kernelContext_6)->queries_1 = &queries_2;
    threadgroup array<array<float, int(16)>, int(16)> subgroup_tops_1;
    (&kernelContext_6)->subgroup_tops_0 = &subgroup_tops_1;
    threadgroup array<array<float, int(64)>, int(16)> weights_1;
    (&kernelContext_6)->weights_0 = &weights_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    int3 block_2 = int3(block_1);
    (&kernelContext_6)->_S7 = _builtinWaveLaneIndex_0;
    (&kernelContext_6)->_S8 = _builtinWaveLaneCount_0;
    thread Worker_0 worker_0;
    (&worker_0)->args_1 = (AttentionArgs_0 device*)constants_1->arguments_0;
    (&worker_0)->warp_0 = sv_groupindex_0 / int(64);
    int _S105 = sv_groupindex_0 % int(64);
    (&worker_0)->lane_0 = _S105;
    int in_slice_0 = int(2) * _S105;
    int _S106 = block_2.z;
    (&worker_0)->feature_0 = _S106 * constants_1->slice_0 + in_slice_0;
    bool _S107;
    if(in_slice_0 < (constants_1->slice_0))
    {
        _S107 = ((&worker_0)->feature_0) < ((&(&worker_0)->args_1->values_0)->width_0);
    }
    else
    {
        _S107 = false;
    }
    (&worker_0)->has_features_0 = _S107;
    thread int2 splits_2;
    int index_3 = block_2.x;
    for(;;)
    {
        bool _S108 = find_work_0((&worker_0)->args_1, block_2, index_3, &(&worker_0)->tile_1, &splits_2, &kernelContext_6);
        if(_S108)
        {
        }
        else
        {
            break;
        }
        Partial_0 _S109 = Partial_x24init_0(-3.00000000549775576e+38f, 0.0f, float2(int2(int(0)) ));
        thread array<Partial_0, int(4)> all_1;
        all_1[int(0)] = _S109;
        all_1[int(1)] = _S109;
        all_1[int(2)] = _S109;
        all_1[int(3)] = _S109;
        if(((&kernelContext_6)->constants_0->variant_0) != int(2))
        {
            thread Worker_0 _S110 = worker_0;
            Worker_load_queries_0(&_S110, &kernelContext_6);
        }
        int split_4 = splits_2.x;
        for(;;)
        {
            if(split_4 <= (splits_2.y))
            {
            }
            else
            {
                break;
            }
            thread array<Partial_0, int(4)> later_1;
            later_1[int(0)] = _S109;
            later_1[int(1)] = _S109;
            later_1[int(2)] = _S109;
            later_1[int(3)] = _S109;
            if(((&kernelContext_6)->constants_0->variant_0) != int(2))
            {
                thread Worker_0 _S111 = worker_0;
                Worker_add_split_0(&_S111, split_4, &later_1, &kernelContext_6);
            }
            int own_4 = int(0);
            for(;;)
            {
                if(own_4 < int(4))
                {
                }
                else
                {
                    break;
                }
                if((&worker_0)->has_features_0)
                {
                    thread Worker_0 _S112 = worker_0;
                    int _S113 = Worker_query_0(&_S112, own_4);
                    _S107 = _S113 < ((&(&worker_0)->tile_1)->count_0);
                }
                else
                {
                    _S107 = false;
                }
                if(_S107)
                {
                    if(((&kernelContext_6)->constants_0->variant_0) == int(2))
                    {
                        int _S114 = index_3 + split_4;
                        thread Worker_0 _S115 = worker_0;
                        int _S116 = Worker_query_0(&_S115, own_4);
                        thread Worker_0 _S117 = worker_0;
                        float device* _S118 = Worker_partial_of_0(&_S117, _S114, _S116, _S106, &kernelContext_6);
                        later_1[own_4] = Partial_x24init_0(*(_S118 + constants_1->slice_0), *(_S118 + (constants_1->slice_0 + int(1))), float2(*(_S118 + in_slice_0), *(_S118 + (in_slice_0 + int(1)))));
                    }
                    if(((&kernelContext_6)->constants_0->variant_0) == int(1))
                    {
                        thread Worker_0 _S119 = worker_0;
                        int _S120 = Worker_query_0(&_S119, own_4);
                        thread Worker_0 _S121 = worker_0;
                        float device* _S122 = Worker_partial_of_0(&_S121, index_3, _S120, _S106, &kernelContext_6);
                        *(packed_float2 device*)((ulong)(_S122 + in_slice_0)) = packed_float2((&later_1[own_4])->sums_0) ;
                        if(in_slice_0 == int(0))
                        {
                            *(packed_float2 device*)((ulong)(_S122 + constants_1->slice_0)) = packed_float2(float2((&later_1[own_4])->largest_0, (&later_1[own_4])->total_1)) ;
                        }
                    }
                    else
                    {
                        thread Partial_0 _S123 = later_1[own_4];
                        Partial_merge_0(&all_1[own_4], &_S123);
                        if(split_4 == (splits_2.y))
                        {
                            thread Worker_0 _S124 = worker_0;
                            int _S125 = Worker_query_0(&_S124, own_4);
                            thread Worker_0 _S126 = worker_0;
                            thread Partial_0 _S127 = all_1[own_4];
                            Worker_finish_0(&_S126, _S125, &_S127);
                        }
                    }
                }
                own_4 = own_4 + int(1);
            }
            split_4 = split_4 + int(1);
        }
        index_3 = index_3 + (&kernelContext_6)->constants_0->grid_x_0;
    }
    return;
}
